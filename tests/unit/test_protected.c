/* Which paths the guard of editor, shell and agent files takes for its own. */
#include "policy/names/protected.h"

#include "policy/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* The names along a path as they are spelled there, each followed by a space. */
static void assert_names(const char *path, const char *expected)
{
    AUTO_BUFFER struct buffer found = {0};
    for (struct protected_match match = {0}; protected_next(path, "/home/u", &match);)
        if (!match.is_partial)
            buffer_format(&found, "%.*s ", (int)(match.end - match.start), path + match.start);
    assert_string_equal(buffer_text(&found), expected);
}

static void names_hold_at_any_depth(void **state)
{
    (void)state;
    assert_names("/.bashrc", ".bashrc ");
    assert_names("/p/a/b/.vscode/tasks.json", ".vscode ");
    assert_names("/p/.idea/x/.envrc", ".idea .envrc ");
    assert_names("/p/.claude/settings.json", ".claude/settings.json ");
    assert_names("/p/.claude/settings.local.json", ".claude/settings.local.json ");
    assert_names("/p/.claude/skills/s/SKILL.md", ".claude/skills ");
}

static void near_misses_are_ordinary(void **state)
{
    (void)state;
    static const char *const paths[] = {
        "/",
        "/p/bashrc",
        "/p/.bashrc.bak",
        "/p/x.vscode",
        "/p/.claude",
        "/p/.claude/notes.md",
        "/p/.claude/settings.jsonl",
        "/p/.claude/x/settings.json",
        "/p/.bashr",
        "/p/\xff.bashrc",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_names(paths[i], "");
}

static void some_names_hold_only_in_home(void **state)
{
    (void)state;
    assert_names("/home/u/.config/git/config", ".config/git/config ");
    assert_names("/home/u/p/.config/git/config", "");
    assert_names("/home/user/.zlogin", "");
    assert_names("/home/u/.codex/sessions", "");
    assert_names("/home/u/.codex/config.toml", ".codex/config.toml ");
    assert_names("/home/u/p/.codex/sessions", ".codex ");
}

static void every_name_of_the_table_is_found(void **state)
{
    (void)state;
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        AUTO_FREE char *path =
            text_format("/%s/%s", name->home_only ? "home/u" : "p", name->pattern);
        AUTO_FREE char *expected = text_format("%s ", name->pattern);
        assert_names(path, expected);
    }
}

static void case_is_folded_as_file_systems_do(void **state)
{
    (void)state;
    assert_names("/p/.VSCode/x", ".VSCode ");
    assert_names("/p/.ba\u017fhrc", ".ba\u017fhrc ");
    assert_names("/p/.pro\ufb01le", ".pro\ufb01le ");
    assert_names("/p/\u200c.envrc", "\u200c.envrc ");
    assert_true(protected_folds_to("HOO\u212aS", strlen("HOO\u212aS"), "hooks"));
    assert_false(protected_folds_to("hooks", 4, "hooks"));
    AUTO_BUFFER struct buffer folded = {0};
    const char *path = "/\u00c9t\u200b\u00c9/\u0416\ufb01\u1e9e\xff";
    protected_fold(&folded, path, strlen(path));
    assert_string_equal(folded.data, "/\u00e9t\u00e9/\u0436fiss\xff");
}

static void a_folder_on_the_way_is_a_partial_match(void **state)
{
    (void)state;
    struct protected_match match = {0};
    assert_true(protected_next("/p/.claude", NULL, &match));
    assert_true(match.is_partial);
    assert_int_equal(match.start, 3);
}

static bool lifts(const char *word, const char *path)
{
    struct protected_match match = {0};
    assert_true(protected_next(path, NULL, &match));
    return protected_is_lifted_by(word, path, &match);
}

static void a_word_lifts_one_name(void **state)
{
    (void)state;
    assert_true(lifts(".vscode", "/p/.vscode/x"));
    assert_true(lifts(".vscode/", "/p/.VSCODE"));
    assert_true(lifts(".claude", "/p/.claude/hooks/h"));
    assert_true(lifts(".claude/settings*.json", "/p/.claude/settings.local.json"));
    assert_false(lifts(".claude/settings.json", "/p/.claude/settings.local.json"));
    assert_false(lifts(".bash", "/p/.bashrc"));
    assert_false(lifts("", "/p/.bashrc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_hold_at_any_depth),
        cmocka_unit_test(near_misses_are_ordinary),
        cmocka_unit_test(some_names_hold_only_in_home),
        cmocka_unit_test(every_name_of_the_table_is_found),
        cmocka_unit_test(case_is_folded_as_file_systems_do),
        cmocka_unit_test(a_folder_on_the_way_is_a_partial_match),
        cmocka_unit_test(a_word_lifts_one_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
