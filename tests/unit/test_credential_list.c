/* The list of credential stores has a quick reader of its own, which must agree with json_parse. */
#include "policy/base/json.h"
#include "policy/base/text.h"
#include "policy/rules/credential_list.h"
#include "tests/unit/policy_fixture.h"

extern const char credentials_json[];

static void check_stores(const struct json *section, size_t *count)
{
    bool is_agents = strcmp(section->key, "agents") == 0;
    for (const struct json *folder = section->first; folder; folder = folder->next) {
        for (const struct json *name = folder->first; name; name = name->next) {
            assert_true(*count < credential_list()->stores.count);
            const struct listed_store *store = &credential_list()->stores.items[(*count)++];
            AUTO_FREE char *path = text_format("%s/%s", folder->key, name->text);
            assert_string_equal(store->path, path);
            assert_int_equal(store->folder_length, strlen(folder->key));
            assert_int_equal(store->in_agent_folder, is_agents);
            assert_int_equal(store->is_large, is_agents || !strcmp(section->key, "applications"));
        }
    }
}

static void check_variables(const struct json *section, size_t *count)
{
    for (const struct json *item = section->first; item; item = item->next) {
        assert_true(*count < credential_list()->variables.count);
        const struct listed_variable *variable = &credential_list()->variables.items[(*count)++];
        AUTO_FREE char *key = text_format("%s%s", variable->name, variable->suffix);
        assert_string_equal(key, item->key);
        assert_int_equal(strlen(variable->name), strcspn(key, "/"));
        assert_string_equal(variable->replaces, item->text);
    }
}

static void test_both_readers_find_the_same(void **state)
{
    (void)state;
    AUTO_ARENA struct arena arena = {0};
    const struct json *root = NULL;
    struct json_fault fault = {0};
    assert_int_equal(json_parse(&arena, credentials_json, strlen(credentials_json), &root, &fault),
                     0);
    size_t stores = 0;
    size_t variables = 0;
    for (const struct json *section = root->first; section; section = section->next) {
        if (strcmp(section->key, "variables") == 0)
            check_variables(section, &variables);
        else
            check_stores(section, &stores);
    }
    assert_true(stores > 0 && variables > 0);
    assert_int_equal(stores, credential_list()->stores.count);
    assert_int_equal(variables, credential_list()->variables.count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_both_readers_find_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
