#include "policy/rules/credentials.h"

#include "policy/base/buffer.h"
#include "policy/base/path.h"
#include "policy/names/protected.h"
#include "policy/rules/builder.h"

static bool is_grant(const struct clause *clause)
{
    return clause->rule.path &&
           (clause->rule.kind == RULE_ALLOW_READ || clause->rule.kind == RULE_ALLOW_WRITE);
}

/* A grant on the store itself needs no help here, since it wins as any deeper allow does. */
static bool is_uncovered(const struct policy_builder *builder, size_t count,
                         const struct hidden_place *place)
{
    for (size_t i = 0; place->owner && i < count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        if (is_grant(clause) && !clause->is_implied && !clause->keeps_hidden && !clause->pattern &&
            path_is_within(clause->rule.path, place->owner) &&
            path_is_within(place->entry, clause->rule.path))
            return true;
    }
    return false;
}

/* Whether one of the user's own read denies may reach into a folder. Denies ignore case. */
static bool is_denied_by_user(const struct policy_builder *builder, size_t count,
                              const char *folder)
{
    AUTO_BUFFER struct buffer ours = {0};
    protected_fold(&ours, folder, strlen(folder));
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if (rule->kind != RULE_DENY_READ)
            continue;
        AUTO_BUFFER struct buffer theirs = {0};
        protected_fold(&theirs, rule->path, strlen(rule->path));
        if (path_is_within(ours.data, theirs.data) || path_is_within(theirs.data, ours.data))
            return true;
    }
    return false;
}

const char *credentials_holding(const struct policy_builder *builder, const char *path)
{
    for (size_t i = 0; i < builder->hidden_places.count; i++) {
        const struct hidden_place *place = &builder->hidden_places.items[i];
        if (!place->is_public && path_is_within(path, place->path))
            return place->text;
    }
    return NULL;
}

void credentials_add_rules(struct policy_builder *builder)
{
    size_t count = builder->clauses.count;
    for (size_t i = 0; i < count; i++) {
        struct clause *clause = &builder->clauses.items[i];
        clause->is_void = clause->is_implied && !builder->switches.files_disabled &&
                          credentials_holding(builder, clause->rule.path);
    }
    for (size_t i = 0; i < builder->hidden_places.count; i++) {
        const struct hidden_place *place = &builder->hidden_places.items[i];
        if (place->is_public ? is_denied_by_user(builder, count, place->owner)
                             : is_uncovered(builder, count, place))
            continue;
        struct rule rule = {
            .kind = place->is_public ? RULE_ALLOW_READ : RULE_DENY_READ,
            .text = place->text,
            .source = PROFILE_SOURCE,
            .path = place->path,
            .is_missing = place->is_missing,
            .flag = place->is_public ? NULL : "--allow-read",
        };
        /* A public file counts as settled: if the host replaces it, it is merely unreadable. */
        uint32_t depth = paths_depth(place->path);
        *ARRAY_ADD(builder->clauses) =
            (struct clause){rule, .depth = depth, .settled = depth, .optional = true,
                            .is_store = !place->is_public};
    }
}
