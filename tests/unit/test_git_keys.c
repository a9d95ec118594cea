/* Every key that git documents is admitted or refused on purpose. */
#include "policy/base/buffer.h"
#include "policy/git/keys.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

/* Spells a documented key as git_config_read would, with "x" for each wildcard. */
static void spell(const char *key, struct buffer *out)
{
    for (; *key; key++) {
        char letter = *key == '*' || *key == '<' ? 'x' : (char)tolower(*key);
        buffer_append(out, &letter, 1);
        if (*key == '<')
            key = strchr(key, '>');
    }
}

static void each_documented_key_has_its_verdict(void **state)
{
    (void)state;
    FILE *list = fopen("tests/samples/git-keys.txt", "r");
    assert_non_null(list);
    int count = 0;
    for (char line[256]; fgets(line, sizeof(line), list);) {
        char name[128], verdict[16], word[128], example[128] = "";
        if (line[0] == '#')
            continue;
        assert_true(sscanf(line, "%127s %15s %127s %127s", name, verdict, word, example) >= 3);
        AUTO_BUFFER struct buffer key = {0};
        spell(example[0] ? example : name, &key);
        bool is_any = strcmp(verdict, "any") == 0, is_only = strcmp(verdict, "only") == 0;
        if (git_setting_is_harmless(key.data, "ext::sh -c x") != is_any ||
            git_setting_is_harmless(key.data, is_only ? word : "true") != (is_any || is_only))
            fail_msg("wrong verdict: %s", line);
        count++;
    }
    assert_int_equal(fclose(list), 0);
    assert_true(count > 600);
}

static void values_decide_for_some_keys(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"gitflow.prefix.feature", "feature/", "$(x)"},
        {"gitflow.branch.develop", "develop", "--exec=x"},
        {"submodule.a.gitdir", ".git/modules/lib%2fs", ".git/modules/../../x"},
        {"http.https://h.test/.sslverify", "true", "false"},
        {"core.protectntfs", "true", "false"},
        {"core.fsmonitor", "true", "yes"},
        {"protocol.ext.allow", "never", "always"},
        {"format.suffix", ".txt", "/../../x"},
        {"merge.verifysignatures", "true", "false"},
        {"sendemail.to", "A <a-b@c.test>", "A <-Cx@c.test>"},
        {"remotes.all", "origin up", "origin ext::x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(git_setting_is_harmless(cases[i][0], cases[i][1]));
        assert_false(git_setting_is_harmless(cases[i][0], cases[i][2]));
    }
    assert_false(git_setting_is_harmless("gitflow.path.hooks", "hooks"));
    assert_false(git_setting_is_harmless("lfs.customtransfer.a.path", "x"));
    assert_false(git_setting_is_harmless("lfs.storage", "x"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_documented_key_has_its_verdict),
        cmocka_unit_test(values_decide_for_some_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
