/* Reading settings: what is accepted, what warns, and what each error says. */
#include "policy/base/json.h"
#include "policy/base/text.h"
#include "policy/settings/keys.h"
#include "tests/unit/policy_fixture.h"

static void assert_refused(const char *text, const char *message)
{
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    if (try_settings(builder, text) == 0)
        fail_msg("%.200s was accepted", text);
    assert_contains(policy_builder_error(builder), message);
}

static void test_settings_as_people_save_them(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(
        builder,
        "\xef\xbb\xbf// mine\r\n{'_c': 1, '_c': [2], '//': 'x', '$schema': 'http://x',\r\n"
        "'allowPty': true/* on */, 'enableWeakerNestedSandbox': true, 'ripgrep': {'a': 1},\r"
        "'network': {'httpProxyPort': null, 'requireHostMatch': false, 'denyRead': []},\n"
        "'filesystem': {'allowWrite': '.', 'allowRead': null, 'denyWrite': [null,\n"
        "'caf\\u00e9', '\\ud83d\\ude00', '\\udcff', 'a\\/b//c', '/*x',],},} // end");
    assert_null(policy_builder_warning(builder, 0));
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_allowed(policy, WRITE, "ok");
    assert_denied(policy, WRITE, "café");
    assert_denied(policy, WRITE, "\U0001f600");
    assert_denied(policy, WRITE, "\xff");
    assert_string_equal(check(policy, ACCESS_WRITE, "a/b/c").rule->source, "s.json:6");
}

static void test_broken_json(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "s.json:1:1: the settings are empty"},
        {"// nothing\n", "s.json:2:1: the settings are empty"},
        {"{\n'é': ['a' 'b']}", "s.json:2:11: expected a comma or ']'"},
        {"{'a': 1 'b': 2}", "1:9: expected a comma or '}'"},
        {"{'a' 1}", "expected ':'"},
        {"{'a': }", "expected a value"},
        {"{'a': [,]}", "expected a value"},
        {"{'a': [1,,]}", "expected a value"},
        {"{'a': [1}", "expected a comma or ']'"},
        {"{'a': 'b': 'c'}", "expected a comma"},
        {"{a: 1}", "a key in double quotes"},
        {"{“a”: 1}", "straight double quotes"},
        {"{\xc2\xa0}", "U+00A0"},
        {"{# note\n}", "a comment starts with //"},
        {"{'a': True}", "True is not a value"},
        {"{'a': 01}", "01 is not a value"},
        {"{'a': 1.}", "1. is not a value"},
        {"{'a': 'b", "1:7: this string does not end"},
        {"{'a': 'b,\n'c': 1}", "1:7: this string does not end"},
        {"{'a': 'C:\\Users'}", "bad escape"},
        {"{'a': '\\u12'}", "bad escape"},
        {"{'a': 'x\\u0000y'}", "NUL"},
        {"{'a': '\\ud800'}", "surrogate"},
        {"{'a': '\t'}", "control character"},
        {"{'a': 'caf\xe9'}", "save the file as UTF-8"},
        {"\xff\xfe{", "UTF-16"},
        {"{'a': 1", "ends early"},
        {"{} /* x", "never ends"},
        {"{} {}", "1:4: expected the end"},
        {"[]", "one object"},
        {"{'ab': 1,\n'a\\u0062': 2}", "2:1: duplicate key \"ab\", first on line 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void test_wrong_keys_and_values(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'filesystem': {'denyread': []}}",
         "1:17: unknown key \"denyread\"; did you mean \"denyRead\""},
        {"{'filesystem': {'deny_wirte': []}}", "\"denyWrite\""},
        {"{'filesystem': {'readDeny': []}}", "\"denyRead\""},
        {"{'filesystem': {'deny': ['a']}}", "looks like a restriction"},
        {"{'network': {'allowedHosts': []}}", "\"allowedDomains\""},
        {"{'network': {'blockedDomains': []}}", "\"deniedDomains\""},
        {"{'fileSystem': {}}", "\"filesystem\""},
        {"{'denyRead': []}", "under \"filesystem\""},
        {"{'filesystem.denyRead': []}", "under \"filesystem\""},
        {"{'filesystem': {'deniedDomains': []}}", "under \"network\""},
        {"{'filesystem': {'network': {}}}", "top level"},
        {"{'fs': {'denyRead': []}}", "would be lost"},
        {"{'network': {'denyRead': ['./a']}}", "go under \"filesystem\""},
        {"{'sandbox': {}, 'filesystem': {}}", "under \"sandbox\""},
        {"{'permissions': {'deny': ['Read(.env']}}", "would be lost"},
        {"{'filesystem': []}", "filesystem takes an object, not a list"},
        {"{'filesystem': {'denyRead': 5}}", "1:29: denyRead takes a list of paths"},
        {"{'filesystem': {'denyRead': [['a']]}}", "not a list"},
        {"{'filesystem': {'denyRead': ['']}}", "empty"},
        {"{'filesystem': {'denyRead': [{'literal': true}]}}", "needs a \"path\""},
        {"{'filesystem': {'denyRead': [{'path': 'a', 'litteral': true}]}}", "\"literal\""},
        {"{'filesystem': {'denyRead': ['~root/x']}}", "only \"~/\""},
        {"{'filesystem': {'denyRead': ['$PWD/x']}}", "only \"~/\""},
        {"{'filesystem': {'denyRead': ['*/../x']}}", "cannot follow a wildcard"},
        {"{'filesystem': {'denyRead': ['a**b']}}", "inside a name"},
        {"{'filesystem': {'denyRead': ['[[:digit:]]']}}", "named classes"},
        {"{'filesystem': {'disabled': 'false'}}", "without quotes"},
        {"{'filesystem': {'default': 'yes'}}", "\"allow\" or \"deny\""},
        {"{'network': {'allowedDomains': ['https://a.test/x']}}", "write \"a.test\""},
        {"{'network': {'deniedResolvedAddresses': ['a.test']}}", "not an address"},
        {"{'network': {'allowLocalPorts': [80.5]}}", "not a port"},
        {"{'network': {'mitmProxy': {}}}", "does not implement network.mitmProxy"},
        {"{'credentials': {'envVars': [{'name': 'A', 'mode': 'hide'}]}}", "\"mask\""},
        {"{'credentials': {'envVars': [{'name': 'A=', 'mode': 'mask'}]}}", "variable's name"},
        {"{'credentials': {'files': [{'path': 'a', 'mode': 'mask', 'injectHosts': ['a/b']}]}}",
         "injectHosts: \"a/b\" is not a host"},
        {"{'credentials': {'files': [{'path': 'a', 'mode': 'mask', 'onExtractNoMatch': 'x'}]}}",
         "onExtractNoMatch takes"},
        {"{'network': {'tlsTerminate': {'caKeyPath': 'k'}}}", "go together"},
        {"{'network': {'tlsTerminate': {'excludeDomains': [1]}}}", "a list of strings"},
        {"{'network': {'excludeDomains': ['a.test']}}", "under \"network.tlsTerminate\""},
        {"{'network': {'parentProxy': 'http://proxy.test'}}", "an object like"},
        {"{'default': 'allow'}", "goes under \"filesystem\""},
        {"{'network': {'httpProxyPort': 70000}}", "is not a port"},
        {"{'credentials': {'envVars': [{'name': 'A', 'mode': 'hide'}]}}", "unknown mode"},
        {"{'credentials': {'envVars': [{'name': 'A'}]}}", "incomplete"},
        {"{'credentials': {'envVars': [{'name': 'AWS_*', 'mode': 'mask'}]}}", "exact name"},
        {"{'ignoreViolations': {'*': [1]}}", "list of strings"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void test_every_unsupported_key_stops_the_run(void **state)
{
    (void)state;
    for (const struct key *key = keys_table; key->name; key++) {
        if (key->type != KEY_UNSUPPORTED || key->section > SECTION_CREDENTIALS)
            continue;
        AUTO_FREE char *text =
            text_format("{'%s': {'%s': true}}", keys_section_name(key->section), key->name);
        assert_refused(text, "does not implement");
    }
}

static void test_a_home_rule_needs_a_home(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, NULL);
    assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, "~/.ssh", "--deny-read"), -EINVAL);
    assert_contains(policy_builder_error(builder), "--deny-read: \"~/.ssh\" needs a home");
    assert_int_equal(policy_add_default_profile(builder), 0);
}

static void test_doubtful_settings_warn(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'colour': 1, 'filesystem': {'denyRead': ['*.{a,b}', '!x']}}");
    assert_contains(policy_builder_warning(builder, 0), "s.json:1:2: unknown key \"colour\"");
    assert_contains(policy_builder_warning(builder, 1), "braces");
    assert_contains(policy_builder_warning(builder, 2), "negate");
    assert_null(policy_builder_warning(builder, 3));
    for (int i = 0; i < 30; i++)
        add_settings(builder, "{'colour': 1}");
    assert_contains(policy_builder_warning(builder, 20), "not shown");
    assert_null(policy_builder_warning(builder, 21));
}

static void test_lifting_a_name_that_is_not_protected_warns(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'filesystem': {'allowProtected': ['.vscode/', '.claude', '.zlogin',"
                          "'.claude/settings.local.json', '.git/hooks', 'sub/.idea']}}");
    assert_contains(policy_builder_warning(builder, 0), "\".git/hooks\" is not a protected name");
    assert_contains(policy_builder_warning(builder, 1), "sub/.idea");
    assert_null(policy_builder_warning(builder, 2));
}

static void test_lists_add_up_and_the_last_switch_wins(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'filesystem': {'allowWrite': 'a', 'allowGitConfig': true},"
                          "'network': {'allowLocalBinding': true, 'allowAllUnixSockets': true}}");
    add_settings(builder, "{'filesystem': {'allowWrite': 'b', 'allowGitConfig': false},"
                          "'network': {'allowAllUnixSockets': false},"
                          "'credentials': {'envVars': {'name': 'TOKEN', 'mode': 'deny'}}}");
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_allowed(policy, WRITE, "a");
    assert_allowed(policy, WRITE, "b");
    assert_false(policy_switches(policy)->allow_git_config);
    assert_true(policy_switches(policy)->allow_local_binding);
    assert_int_equal(policy_rule_count(policy), 3);
    assert_int_equal(policy_rule(policy, 2)->kind, RULE_DENY_VARIABLE);
    assert_string_equal(policy_rule(policy, 2)->text, "TOKEN");
}

static void test_ignore_violations(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        policy_of("{'ignoreViolations': {'*': '/usr/bin', 'git push': ['a.test', '/x']}}");
    assert_true(policy_is_muted(policy, "make", "/usr/bin/cc"));
    assert_true(policy_is_muted(policy, "sh -c git push", "/x/y"));
    assert_false(policy_is_muted(policy, "git pull", "a.test"));
}

static int parse_repeated(const char *start, const char *unit, size_t count, const char *closer)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, start);
    for (size_t i = 0; i < count * 2; i++)
        buffer_add(&text, i < count ? unit : closer);
    buffer_add(&text, "]}");
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    return try_settings(builder, text.data);
}

static void test_the_limits_on_a_file(void **state)
{
    (void)state;
    const char *start = "{'_': [";
    size_t room = POLICY_MAX_SETTINGS_SIZE - strlen(start) - 2;
    assert_int_equal(parse_repeated(start, "[", JSON_MAX_DEPTH - 2, "]"), 0);
    assert_int_equal(parse_repeated(start, "[", JSON_MAX_DEPTH - 1, "]"), -EINVAL);
    assert_int_equal(parse_repeated(start, "[],", JSON_MAX_VALUES - 2, ""), 0);
    assert_int_equal(parse_repeated(start, "[],", JSON_MAX_VALUES - 1, ""), -EINVAL);
    assert_int_equal(parse_repeated(start, " ", room, ""), 0);
    assert_int_equal(parse_repeated(start, " ", room + 1, ""), -EINVAL);

    AUTO_BUFFER struct buffer text = {0};
    for (int i = 0; i <= 1000; i++)
        buffer_format(&text, "%c'k%d': 0", i ? ',' : '{', i);
    buffer_add(&text, "}");
    assert_refused(text.data, "more than 1000 unknown keys");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_settings_as_people_save_them),
        cmocka_unit_test(test_broken_json),
        cmocka_unit_test(test_wrong_keys_and_values),
        cmocka_unit_test(test_every_unsupported_key_stops_the_run),
        cmocka_unit_test(test_a_home_rule_needs_a_home),
        cmocka_unit_test(test_doubtful_settings_warn),
        cmocka_unit_test(test_lifting_a_name_that_is_not_protected_warns),
        cmocka_unit_test(test_lists_add_up_and_the_last_switch_wins),
        cmocka_unit_test(test_ignore_violations),
        cmocka_unit_test(test_the_limits_on_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
