/* The allow, ask and deny lists under sandbox.filesystem and sandbox.network. */
#include "policy/claude/internal.h"

static int add_path(struct reading *reading, const struct claude_key *key, const struct json *entry,
                    const struct json *path)
{
    struct policy_builder *builder = reading->builder;
    struct key as_list = {SECTION_FILESYSTEM, key->name, KEY_PATHS};
    bool allows = key->detail == LIST_ALLOW;
    size_t first = builder->clauses.count;
    int error = reading_add_rule(reading, &as_list, allows ? RULE_ALLOW_WRITE : RULE_DENY_WRITE,
                                 path, false);
    for (size_t i = first; allows && i < builder->clauses.count; i++)
        builder->clauses.items[i].keeps_hidden = true;
    if (error < 0 || allows || json_is_text(json_member(entry, "access"), "write"))
        return error;
    first = builder->clauses.count;
    error = reading_add_rule(reading, &as_list, RULE_DENY_READ, path, false);
    for (size_t i = first; i < builder->clauses.count; i++)
        *ARRAY_ADD(builder->claude->closed) = builder->clauses.items[i];
    return error;
}

/* stile cannot prompt here, so "ask" denies. A rule on some requests denies the whole host. */
int claude_read_entry(struct reading *reading, const struct claude_key *key,
                      const struct json *item)
{
    if (key->detail == LIST_ALLOW && claude_is_untrusted(reading->builder->claude)) {
        claude_omit(reading, "filesystem.allow", item);
        return 0;
    }
    const char *field = key->type == CLAUDE_PATHS ? "path" : "domain";
    const struct json *list = item->type == JSON_OBJECT ? json_member(item, field) : item;
    if (!list)
        return reading_fail(reading, item->place, "this entry of %s needs a \"%s\"", key->name,
                            field);
    struct key named = {SECTION_NETWORK, key->name};
    READING_FOREACH(each, list) {
        int error = reading_expect(reading, key->name, each, JSON_STRING, "strings or objects");
        if (!error && key->type == CLAUDE_PATHS)
            error = add_path(reading, key, item, each);
        else if (!error)
            error = reading_add_rule(reading, &named, RULE_DENY_DOMAIN, each, false);
        if ((error = claude_tolerate(reading, error)) < 0)
            return error;
    }
    return 0;
}
