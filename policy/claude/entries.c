/* The allow, ask and deny lists under sandbox.filesystem and sandbox.network. */
#include "policy/claude/scopes.h"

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
    const struct json *access = json_find(entry, "access");
    if (error < 0 || allows || (access && strcmp(access->text ?: "", "write") == 0))
        return error;
    first = builder->clauses.count;
    error = reading_add_rule(reading, &as_list, RULE_DENY_READ, path, false);
    for (size_t i = first; i < builder->clauses.count; i++)
        *ARRAY_ADD(builder->claude->closed) = builder->clauses.items[i];
    return error;
}

/* Nobody can be asked, so an ask is a deny. A rule on some requests to a host denies all. */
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
    int error = 0;
    for (const struct json *each = reading_first_item(list); !error && each;
         each = reading_next_item(list, each)) {
        error = reading_expect(reading, &named, each, JSON_STRING, "strings or objects");
        if (!error && key->type == CLAUDE_PATHS)
            error = add_path(reading, key, item, each);
        else if (!error)
            error = reading_add_rule(reading, &named, RULE_DENY_DOMAIN, each, false);
        error = claude_go_on(reading, error);
    }
    return error;
}
