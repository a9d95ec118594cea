/*
 * Hides the listed credential stores. They are found when the profile is added, while the
 * environment is still the user's, and become rules at compilation, when all the grants are known.
 */
#include "policy/names/protected.h"
#include "policy/rules/builder.h"

static bool is_named_grant(const struct clause *clause)
{
    return !clause->is_implied &&
           (clause->rule.kind == RULE_ALLOW_READ || clause->rule.kind == RULE_ALLOW_WRITE);
}

/* Whether a grant on the owning folder opens this path. One on the store itself wins anyway. */
static bool is_uncovered(const struct policy_builder *builder, size_t count,
                         const struct hidden_path *place)
{
    for (size_t i = 0; place->owner && i < count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        if (is_named_grant(clause) && clause->rule.path && !clause->keeps_hidden &&
            !clause->pattern && path_is_within(clause->rule.path, place->owner) &&
            path_is_within(place->entry, clause->rule.path))
            return true;
    }
    return false;
}

/* Whether one of the user's own read denies may cover a path. Denies ignore case. */
static bool is_denied_by_user(const struct policy_builder *builder, size_t count, const char *path)
{
    AUTO_BUFFER struct buffer ours = {0};
    protected_fold(&ours, path, strlen(path));
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if (rule->kind != RULE_DENY_READ)
            continue;
        AUTO_BUFFER struct buffer theirs = {0};
        protected_fold(&theirs, rule->path, strlen(rule->path));
        if (path_is_within(ours.data, theirs.data))
            return true;
    }
    return false;
}

/* Whether ~/.ssh hides a public file, and neither another store nor the user does. */
static bool is_reopened(const struct policy_builder *builder, size_t count,
                        const struct hidden_path *file)
{
    bool is_hidden = false;
    for (size_t i = 0; i < builder->hidden_paths.count; i++) {
        const struct hidden_path *place = &builder->hidden_paths.items[i];
        if (place->is_public || !path_is_within(file->path, place->path))
            continue;
        if (!text_ends_with(place->text, "/.ssh"))
            return false;
        is_hidden = true;
    }
    return is_hidden && !is_denied_by_user(builder, count, file->path) &&
           !is_denied_by_user(builder, count, file->entry);
}

/* The name of the store that holds a path, or NULL. */
static const char *credentials_holding(const struct policy_builder *builder, const char *path)
{
    for (size_t i = 0; i < builder->hidden_paths.count; i++) {
        const struct hidden_path *place = &builder->hidden_paths.items[i];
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
    ARRAY_RESERVE(builder->clauses, builder->hidden_paths.count);
    for (size_t i = 0; i < builder->hidden_paths.count; i++) {
        const struct hidden_path *place = &builder->hidden_paths.items[i];
        if (place->is_public ? !is_reopened(builder, count, place)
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
        /* A public file counts as existing: if it is replaced, it merely becomes unreadable. */
        uint32_t depth = paths_depth(place->path);
        *ARRAY_ADD(builder->clauses) =
            (struct clause){rule, .depth = depth, .existing = depth, .optional = true,
                            .is_store = !place->is_public};
    }
}

void credentials_hide(struct policy_builder *builder)
{
    credentials_find(builder);
    const char *cwd = builder->cwd;
    const char *store = credentials_holding(builder, cwd);
    if (!store || builder->switches.files_disabled)
        return;
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        const struct rule *rule = &clause->rule;
        if (is_named_grant(clause) && path_is_within(cwd, rule->path) &&
            credentials_holding(builder, rule->path))
            return;
    }
    builder_warn(builder,
                 "the working directory is in the credential store %s, so it cannot be read or "
                 "changed; to allow that, give its full path, %s, to --allow-write",
                 store, cwd);
}
