/* Adding to a JSON text without disturbing the rest. */
#include "tests/unit/policy_fixture.h"
#include "tools/cli/json_edit.h"

static const char *const keys[] = {"a", "b", NULL};

static void check_edit(enum json_edit_kind kind, const char *before, const char *after)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_fault fault = {0};
    buffer_add(&text, before);
    assert_int_equal(json_edit_apply(&text, keys, kind, "7", &fault), after ? 0 : -EINVAL);
    assert_string_equal(text.data, after ?: before);
    assert_int_equal(fault.message.length > 0, !after);
    buffer_free(&fault.message);
}

static void test_appending(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "{\"a\": {\"b\": [7]}}\n"},
        {"\xef\xbb\xbf{/* é */}", "\xef\xbb\xbf{\"a\": {\"b\": [7]}/* é */}"},
        {"{\"a\": null}", "{\"a\": {\"b\": [7]}}"},
        {"{\"a\": {\"b\": null}}", "{\"a\": {\"b\": [7]}}"},
        {"{\"a\": {\"b\": \"x\"}}", "{\"a\": {\"b\": [\"x\", 7]}}"},
        {"{\"a\": {\"b\": [1.0,]}}", "{\"a\": {\"b\": [1.0, 7,]}}"},
        {"{\r\n\t\"z\": [] // c\r\n}", "{\r\n\t\"z\": [],\r\n\t\"a\": {\"b\": [7]} // c\r\n}"},
        {"{\"a\": {\"b\": [\n  1\n]}}", "{\"a\": {\"b\": [\n  1,\n  7\n]}}"},
        {"{\"a\": 1}", NULL},
        {"{\"a\": {\"b\": true}}", NULL},
        {"{\"a\": ", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_edit(JSON_EDIT_APPEND, cases[i][0], cases[i][1]);
}

static void test_setting(void **state)
{
    (void)state;
    check_edit(JSON_EDIT_SET, "{\"a\": {\"b\": [1, 2] /* c */}}", "{\"a\": {\"b\": 7 /* c */}}");
    check_edit(JSON_EDIT_SET, "{\"a\": {\"c\": 1}}", "{\"a\": {\"c\": 1, \"b\": 7}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_appending),
        cmocka_unit_test(test_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
