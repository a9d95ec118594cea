/* What path rules mean, with no file behind them. */
#include "policy/base/fold.h"
#include "policy/base/text.h"
#include "policy/base/utf8.h"
#include "policy/match/glob.h"
#include "tests/unit/policy_fixture.h"

#define FILES(keys) policy_of("{'filesystem': {" keys "}}")

static void test_nothing_is_writable_and_all_is_readable_at_first(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = policy_of("{}");
    assert_allowed(policy, READ, "/etc/passwd");
    assert_denied(policy, WRITE, "/");
    struct verdict verdict = check(policy, ACCESS_WRITE, "file");
    assert_false(verdict.allow);
    assert_string_equal(verdict.rule->flag, "--allow-write");
}

static void test_every_spelling_of_a_folder(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "d",
        "./d",
        "d/",
        "d/**",
        "d/**/",
        "d//.",
        "x/../d",
        "~/project/d",
        "$HOME/project/d",
        "${HOME}/project/d",
        "../project/d",
        ("/" CWD "/d"),
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        AUTO_FREE char *text =
            text_format("{'filesystem': {'allowWrite': '.',\n'denyWrite': '%s'}}", spellings[i]);
        AUTO_POLICY struct policy *policy = policy_of(text);
        assert_allowed(policy, WRITE, "dd");
        assert_denied(policy, WRITE, "d");
        const struct rule *rule = check(policy, ACCESS_WRITE, "d/e/f").rule;
        assert_string_equal(rule->text, spellings[i]);
        assert_string_equal(rule->source, "s.json:2");
        assert_string_equal(rule->path, CWD "/d");
        assert_false(rule->is_glob);
        assert_non_null(rule->advice);
    }
}

static void test_component_patterns(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *name;
        bool exact, folded;
    } cases[] = {
        {"*", ".hidden", true, true}, {"a*b*c", "abxbc", true, true},
        {"a*b", "abc", false, false}, {"?", "é", true, true},
        {"??", "é", false, false},    {"?", "\xff", true, true},
        {"[a-c]", "B", false, true},  {"[A-C]", "b", false, true},
        {"[!a]", "a", false, false},  {"[^a]", "A", true, true},
        {"[]a]", "]", true, true},    {"[a-]", "-", true, true},
        {"[a", "[a", true, true},     {"[*]", "x", false, false},
        {"a\\*", "a\\b", true, true}, {"*.PEM", "k.pem", false, true},
        {"É*", "été", false, true},   {"[а-я]", "Ж", false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span pattern = {cases[i].pattern, strlen(cases[i].pattern)};
        struct span name = {cases[i].name, strlen(cases[i].name)};
        if (glob_match(pattern, name, false) != cases[i].exact ||
            glob_match(pattern, name, true) != cases[i].folded)
            fail_msg("%s against %s", pattern.data, name.data);
    }
}

static void test_folding_is_stable_and_never_grows(void **state)
{
    (void)state;
    for (uint32_t code = 1; code < 0x11000; code++) {
        char bytes[4];
        uint32_t folded = fold_character(code);
        assert_int_equal(fold_character(folded), folded);
        assert_true(utf8_encode(folded, bytes) <= utf8_encode(code, bytes));
    }
}

static void test_globs_are_anchored_and_denies_cover_what_is_below(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        FILES("'allowWrite': '~', 'denyWrite': ['*.pem', '**/.env', 'a/**/z', 'k/**.key']");
    assert_denied(policy, WRITE, "x.pem/below");
    assert_allowed(policy, WRITE, "sub/x.pem");
    assert_denied(policy, WRITE, ".env");
    assert_denied(policy, WRITE, "x/y/.env/z");
    assert_allowed(policy, WRITE, "~/.env");
    assert_denied(policy, WRITE, "a/z");
    assert_denied(policy, WRITE, "a/b/c/z");
    assert_denied(policy, WRITE, "k/deep/a.key");
}

static void test_an_allow_glob_matches_exactly(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = FILES("'allowWrite': ['out/*.log', 'pkg/*/dist/**']");
    assert_allowed(policy, WRITE, "out/a.log");
    assert_denied(policy, WRITE, "out/a.log/below");
    assert_denied(policy, WRITE, "out/a.LOG");
    assert_allowed(policy, WRITE, "pkg/a/dist/b/c");
    assert_denied(policy, WRITE, "pkg/a/src");
}

static void test_literal_entries_and_the_working_directory_are_no_globs(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new("/no/[ab]*", "/no/h?");
    add_settings(builder, "{'filesystem': {'allowWrite': ['*.o', '~', "
                          "{'path': '[id]', 'literal': true}, {'path': '[xy]'}]}}");
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_allowed(policy, WRITE, "/no/[ab]*/x.o");
    assert_denied(policy, WRITE, "/no/a/x.o");
    assert_allowed(policy, WRITE, "/no/h?/x");
    assert_denied(policy, WRITE, "/no/hi");
    assert_allowed(policy, WRITE, "[id]/page");
    assert_denied(policy, WRITE, "i");
    assert_allowed(policy, WRITE, "x");
}

static void test_case_is_folded_for_denies_only(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        FILES("'allowWrite': 'out', 'denyWrite': ['out/Café', 'out/keys'], 'denyRead': '**/*.Σ'");
    assert_denied(policy, WRITE, "OUT/x");
    assert_denied(policy, WRITE, "out/CAFÉ");
    assert_denied(policy, WRITE, "out/\u212aey\u017f");
    assert_allowed(policy, WRITE, "out/cafe");
    assert_denied(policy, READ, "x.ς");
}

static void test_the_more_specific_read_rule_wins(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        FILES("'denyRead': ['~', 'keys', '**/.env*', 'tie'], 'allowWrite': '~/state',"
              "'allowRead': ['.', 'keys/*.pub', 'tie', '**/.env.example', 'src/**/*', '**/*.txt']");
    assert_denied(policy, READ, "~/other");
    assert_allowed(policy, READ, "main.c");
    assert_allowed(policy, READ, "~/state/file");
    assert_denied(policy, READ, "keys/a");
    assert_allowed(policy, READ, "keys/a.pub");
    assert_denied(policy, READ, "keys/a.txt");
    assert_allowed(policy, READ, "tie");
    assert_denied(policy, READ, "src/.env");
    assert_allowed(policy, READ, "src/.env.example");
    assert_string_equal(check(policy, ACCESS_READ, "keys/a").rule->flag, "--allow-read");
}

static void test_nothing_reopens_a_secret(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        policy_of("{'credentials': {'files': [{'path': 's', 'mode': 'deny'}]},"
                  "'filesystem': {'allowRead': ['s', 's/a'], 'allowWrite': 's/b'}}");
    assert_denied(policy, READ, "s/a");
    assert_denied(policy, READ, "s/b");
    assert_int_equal(policy_read_coverage(policy, CWD "/s"), COVERS_NOTHING);
}

static void test_kinds_of_change(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        FILES("'allowWrite': ['.', '~/.cache/tool', '~/no/tool'], 'denyDelete': 'data/keep',"
              "'denyWrite': ['conf/prod.json', '**/.env', 'g/*.key', '~/no']");
    assert_allowed(policy, WRITE, "data/keep/f");
    assert_denied(policy, DELETE, "data/keep/f");
    assert_allowed(policy, DELETE, "data/other");
    assert_allowed(policy, MKDIR, "~/.cache");
    assert_denied(policy, WRITE, "~/.cache");
    assert_denied(policy, SYMLINK, "~/.cache");
    assert_denied(policy, MKDIR, "~/.cache/other");
    assert_denied(policy, MKDIR, "~/no");
    assert_allowed(policy, MKDIR, "conf");
    assert_denied(policy, SYMLINK, "Conf");
    assert_denied(policy, SYMLINK, "data");
    assert_denied(policy, SYMLINK, "g");
    assert_allowed(policy, SYMLINK, "conf/dev.json");
    assert_allowed(policy, SYMLINK, "any");
}

static void test_scratch_private_and_device_rules(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'filesystem': {'allowWrite': '/no/tmp/mine', 'denyRead': '/',"
                          "'denyWrite': ['/dev', '/**/x']}}");
    assert_int_equal(policy_add_literal(builder, RULE_SCRATCH, "/no/tmp", "test"), 0);
    assert_int_equal(policy_add_literal(builder, RULE_PRIVATE, "/no/tmp/run", "test"), 0);
    assert_int_equal(policy_add_builtins(builder, HOME "/config", NULL), 0);
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_denied(policy, WRITE, "/no/tmp");
    assert_int_equal(check(policy, ACCESS_WRITE, "/no/tmp/a/b").rule->kind, RULE_SCRATCH);
    assert_int_equal(check(policy, ACCESS_WRITE, "/no/tmp/mine/b").rule->kind, RULE_ALLOW_WRITE);
    assert_denied(policy, WRITE, "/no/tmp/x");
    assert_allowed(policy, WRITE, "/no/tmp/run/x");
    assert_allowed(policy, READ, "/no/tmp/run/x");
    assert_denied(policy, READ, "/no/tmp/a");
    assert_true(check(policy, ACCESS_WRITE, "/dev/null").rule->is_device);
    assert_allowed(policy, READ, "/dev/null");
    assert_denied(policy, DELETE, "/dev/null");
    assert_int_equal(policy_read_coverage(policy, "/no/tmp"), COVERS_PART);
    assert_int_equal(policy_read_coverage(policy, "/no/tmp/run"), COVERS_ALL);
}

static void test_default_allow_and_disabled(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *open =
        FILES("'default': 'allow', 'denyWrite': 'a', 'denyRead': '/'");
    assert_string_equal(check(open, ACCESS_WRITE, "/etc/x").rule->path, "/");
    assert_denied(open, WRITE, "a");
    assert_denied(open, READ, "b");

    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'filesystem': {'denyWrite': 'a', 'denyRead': 'b', 'disabled': true}}");
    assert_int_equal(policy_add_rule(builder, RULE_DENY_WRITE, "flag", "--deny-write"), 0);
    assert_int_equal(policy_add_builtins(builder, HOME "/config", HOME "/state"), 0);
    AUTO_POLICY struct policy *disabled = compiled(builder);
    assert_string_equal(check(disabled, ACCESS_WRITE, "a").rule->path, "/");
    assert_allowed(disabled, READ, "b");
    assert_denied(disabled, WRITE, "flag");
    assert_denied(disabled, WRITE, "~/config/settings.json");
    assert_denied(disabled, WRITE, "~/state");
}

static void test_a_plain_move_needs_no_scan(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        FILES("'allowWrite': '.', 'denyWrite': ['**/.env', 'conf/prod.json']");
    assert_true(policy_same_below(policy, CWD "/a", CWD "/b/c"));
    assert_false(policy_same_below(policy, CWD "/conf", CWD "/b"));
    assert_false(policy_same_below(policy, CWD "/a", CWD "/.env"));
    assert_false(policy_same_below(policy, CWD "/a", HOME "/a"));
}

static void test_paths_and_names_of_any_length(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = FILES("'allowWrite': '.', 'denyWrite': '**/*.pem'");
    AUTO_BUFFER struct buffer path = {0};
    for (int i = 0; i < 20000; i++)
        buffer_add(&path, i < 10000 ? "d/" : "É");
    assert_allowed(policy, WRITE, path.data);
    buffer_add(&path, ".PEM");
    assert_denied(policy, WRITE, path.data);
}

/* Each of these would double a deterministic automaton, and all are live at once. */
static void test_hostile_globs(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *glob = text_format("**/[a%d]/**/*a*a*a*a*a*a*a*b/*/*/*/**/n%d", i, i);
        assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, glob, "test"), 0);
    }
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_allowed(policy, READ, "a/a/a/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa/x/y/z/n77");
    assert_denied(policy, READ, "a/a/a/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab/x/y/z/n4999");
}

static void test_the_limit_on_rules(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    for (int i = 0; i < POLICY_MAX_RULES; i++) {
        AUTO_FREE char *text = text_format(i % 2 ? "d/f%d" : "**/*.e%d", i);
        assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, text, "test"), 0);
    }
    assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, "more", "test"), -EINVAL);
    assert_contains(policy_builder_error(builder), "more than 100000 rules");
    assert_int_equal(policy_add_builtins(builder, HOME "/config", NULL), 0);
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_string_equal(check(policy, ACCESS_READ, "d/f99999").rule->text, "d/f99999");
    assert_string_equal(check(policy, ACCESS_READ, "x/y.e5000").rule->text, "**/*.e5000");
    assert_allowed(policy, READ, "d/f2");
}

/* How many rules that repeat a component up to the longest length fit. */
static int count_until_full(const char *component)
{
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    AUTO_BUFFER struct buffer path = {0};
    while (path.length < POLICY_MAX_RULE_LENGTH)
        buffer_add(&path, component);
    int count = 0;
    while (policy_add_rule(builder, RULE_DENY_READ, path.data, "test") == 0)
        count++;
    assert_contains(policy_builder_error(builder), "the paths add up");
    buffer_add(&path, "x");
    assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, path.data, "test"), -EINVAL);
    assert_contains(policy_builder_error(builder), "longer than 4096");
    return count;
}

static void test_the_limits_on_paths(void **state)
{
    (void)state;
    AUTO_FREE char *wide = text_format("/%01023d", 0);
    assert_int_equal(count_until_full("/_"), POLICY_MAX_COMPONENTS / (POLICY_MAX_RULE_LENGTH / 2));
    assert_int_equal(count_until_full(wide), POLICY_MAX_PATH_BYTES / POLICY_MAX_RULE_LENGTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_nothing_is_writable_and_all_is_readable_at_first),
        cmocka_unit_test(test_every_spelling_of_a_folder),
        cmocka_unit_test(test_component_patterns),
        cmocka_unit_test(test_folding_is_stable_and_never_grows),
        cmocka_unit_test(test_globs_are_anchored_and_denies_cover_what_is_below),
        cmocka_unit_test(test_an_allow_glob_matches_exactly),
        cmocka_unit_test(test_literal_entries_and_the_working_directory_are_no_globs),
        cmocka_unit_test(test_case_is_folded_for_denies_only),
        cmocka_unit_test(test_the_more_specific_read_rule_wins),
        cmocka_unit_test(test_nothing_reopens_a_secret),
        cmocka_unit_test(test_kinds_of_change),
        cmocka_unit_test(test_scratch_private_and_device_rules),
        cmocka_unit_test(test_default_allow_and_disabled),
        cmocka_unit_test(test_a_plain_move_needs_no_scan),
        cmocka_unit_test(test_paths_and_names_of_any_length),
        cmocka_unit_test(test_hostile_globs),
        cmocka_unit_test(test_the_limit_on_rules),
        cmocka_unit_test(test_the_limits_on_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
