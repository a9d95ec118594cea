/* Reads an entry of the lists on requests that is an object, with exceptions or a reason. */
#include "policy/settings/reading.h"

static int add_entry(struct reading *reading, const struct json *entry, struct buffer *text)
{
    if (strchr(entry->text, ' ') || !*entry->text)
        return reading_fail(reading, entry->place,
                            "write one host[:port][/path] here, with any space as %%20");
    buffer_add(text, entry->text);
    return 0;
}

int reading_request_rule(struct reading *reading, const struct key *key, const struct json *item)
{
    int error = reading_section(reading, SECTION_REQUEST, item);
    if (error < 0)
        return error;
    const struct json *path = json_member(item, "path"), *reason = json_member(item, "reason");
    if (!path)
        return reading_fail(reading, item->place, "this entry of %s needs a \"path\"", key->name);
    if (reason && strlen(reason->text) > POLICY_MAX_RULE_LENGTH)
        return reading_fail(reading, reason->place, "this reason is longer than %d bytes",
                            POLICY_MAX_RULE_LENGTH);

    AUTO_BUFFER struct buffer text = {0};
    error = add_entry(reading, path, &text);
    const struct json *exceptions = json_member(item, URL_RULE_UNLESS);
    const char *separator = " " URL_RULE_UNLESS " ";
    READING_FOREACH(exception, exceptions) {
        buffer_add(&text, separator);
        error = error ?: add_entry(reading, exception, &text);
        separator = " ";
    }
    struct json whole = *path;
    whole.text = buffer_text(&text);
    struct policy_builder *builder = reading->builder;
    size_t first = builder->clauses.count;
    error = error ?: reading_add_rule(reading, key, key->detail, &whole, false);
    if (!error && reason && url_rule_denies(key->detail) && first < builder->clauses.count)
        builder->clauses.items[first].rule.advice = arena_string(&builder->arena, reason->text);
    return error;
}
