/* docs/settings.schema.json has the keys of the parser's table, with their types, and no others. */
#include "policy/base/json.h"
#include "policy/base/text.h"
#include "policy/net/url_rule.h"
#include "policy/settings/keys.h"

#include <fcntl.h>
#include <setjmp.h>

#include <cmocka.h>

static const char *const definitions[] = {
    [SECTION_FILESYSTEM] = "filesystem",   [SECTION_NETWORK] = "network",
    [SECTION_CREDENTIALS] = "credentials", [SECTION_PATH] = "pathEntry",
    [SECTION_VARIABLE] = "variable",       [SECTION_FILE] = "file",
    [SECTION_PROXY] = "parentProxy",       [SECTION_TLS] = "tlsTerminate",
    [SECTION_LIMITS] = "limits",           [SECTION_REQUEST] = "requestEntry",
};

static struct arena arena;
static struct buffer text;
static const struct json *schema;

static const struct json *section_schema(enum section section)
{
    assert_true(section < COUNT_OF(definitions));
    if (section == SECTION_TOP)
        return schema;
    return json_member(json_member(schema, "definitions"), definitions[section]);
}

static const struct json *key_schema(const struct key *key)
{
    const struct json *section = section_schema(key->section);
    if (!text_ends_with(key->name, "*"))
        return json_member(json_member(section, "properties"), key->name);
    AUTO_FREE char *pattern = text_format("^%.*s", (int)strlen(key->name) - 1, key->name);
    return json_member(json_member(section, "patternProperties"), pattern);
}

/* What the schema of a key must hold. */
static char *mark_of(const struct key *key)
{
    static const char *const marks[] = {
        [KEY_PATHS] = "/paths\"",          [KEY_WORDS] = "/words\"",
        [KEY_PORTS] = "/ports\"",          [KEY_SWITCH] = "\"boolean\"",
        [KEY_ALL_SOCKETS] = "\"boolean\"", [KEY_DEFAULT] = "\"deny\"",
        [KEY_REASONS] = "\"string\"",      [KEY_MUTINGS] = "/words\"",
        [KEY_PRESETS] = "/words\"",        [KEY_PROXY_PORT] = "/port\"",
        [KEY_STRINGS] = "/words\"",        [KEY_BOOLEAN] = "\"boolean\"",
        [KEY_IGNORED] = "/ignored\"",      [KEY_UNSUPPORTED] = "/unimplemented\"",
        [KEY_LIMIT] = "/quantity\"",
    };
    if (key->type == KEY_WORDS && url_rule_is_kind(key->detail))
        return copy_string("/requestRules\"");
    if (key->type == KEY_STRING) {
        bool is_choice = !strcmp(key->name, "mode") || !strcmp(key->name, "onExtractNoMatch");
        return copy_string(is_choice ? "\"enum\"" : "\"string\"");
    }
    return marks[key->type] ? copy_string(marks[key->type])
                            : text_format("/%s\"", definitions[key->detail]);
}

static void every_key_is_in_the_schema_with_its_type(void **state)
{
    (void)state;
    for (const struct key *key = keys_table; key->name; key++) {
        if (key->type == KEY_CLAUDE)
            continue;
        const struct json *entry = key_schema(key);
        AUTO_FREE char *mark = mark_of(key);
        if (!entry ||
            !memmem(text.data + entry->start, entry->end - entry->start, mark, strlen(mark)))
            fail_msg("%s in \"%s\" needs %s", key->name, keys_section_name(key->section), mark);
    }
}

static void the_schema_has_no_other_key(void **state)
{
    (void)state;
    for (enum section section = SECTION_TOP; section < COUNT_OF(definitions); section++) {
        const struct json *object = section_schema(section);
        assert_string_equal(json_member(object, "additionalProperties")->text, "false");
        for (const struct json *member = json_member(object, "properties")->first; member;
             member = member->next) {
            if (!keys_find(section, member->key))
                fail_msg("%s in \"%s\" is unknown", member->key, keys_section_name(section));
        }
    }
}

static int read_schema(void **state)
{
    (void)state;
    return buffer_read_file(&text, AT_FDCWD, "docs/settings.schema.json", POLICY_MAX_SETTINGS_SIZE)
               ?: json_parse(&arena, text.data, text.length, &schema, &(struct json_fault){0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_in_the_schema_with_its_type),
        cmocka_unit_test(the_schema_has_no_other_key),
    };
    return cmocka_run_group_tests(tests, read_schema, NULL);
}
