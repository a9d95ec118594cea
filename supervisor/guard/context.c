#include "supervisor/guard/context.h"

#include "policy/base/path.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/denied_links.h"
#include "supervisor/fs/masked.h"

void guard_context_release(struct guard_context *ctx)
{
    buffer_free(&ctx->detail);
    buffer_free(&ctx->subject);
    buffer_free(&ctx->contents);
    map_clear(&ctx->moved_roots);
}

void guard_restart(struct guard_context *ctx)
{
    ctx->rule = NULL;
    ctx->must_act = ctx->moves_targets = ctx->needs_copies = false;
    buffer_truncate(&ctx->subject, 0);
    map_clear(&ctx->moved_roots);
}

int guard_refuse(struct guard_context *ctx, const struct rule *rule, const char *detail)
{
    ctx->rule = rule;
    buffer_truncate(&ctx->detail, 0);
    if (detail)
        buffer_add(&ctx->detail, detail);
    return -EACCES;
}

const struct policy *guard_policy(const struct guard *guard)
{
    return session_policy(guard->session);
}

int64_t guard_birth(const struct guard_context *ctx, const char *folder)
{
    return session_is_lasting(ctx->guard->session) ? tree_view_birth(&ctx->view, folder) : 0;
}

bool guard_is_same_folder(const struct guard_context *ctx, const char *folder, int64_t birth)
{
    return !birth || (tree_view_birth(&ctx->view, folder) ?: birth) == birth;
}

bool guard_in_tmpdir(const struct guard *guard, const char *path)
{
    if (guard->tmpdir && path_is_within(path, guard->tmpdir))
        return true;
    return guard->has_throwaway && path[0] == '/' &&
           policy_check_path(guard->session->policy, ACCESS_READ, path).rule->kind == RULE_PRIVATE;
}

bool guard_may_read(const struct guard *guard, const struct entry *entry)
{
    return policy_check_path(guard_policy(guard), ACCESS_READ, entry->path).allow &&
           !masked_find(guard->session->masked_files, entry) &&
           !denied_links_rule((struct session *)guard->session, entry, ACCESS_READ);
}

bool guard_may_write(const struct guard *guard, const char *path)
{
    return policy_check_path(guard_policy(guard), ACCESS_WRITE, path).allow;
}

bool guard_covers_config(const struct guard *guard)
{
    return !policy_switches(guard_policy(guard))->allow_git_config;
}

bool guard_covers(const struct guard *guard, const struct entry *entry)
{
    return entry->path[0] == '/' && !entry->is_unlinked && !guard_in_tmpdir(guard, entry->path);
}

unsigned guard_targets_at(const struct guard *guard, const char *path)
{
    return targets_along(&guard->repositories.targets, path).at;
}

bool guard_is_named(const char *path, const char *word)
{
    const char *name = path_last_name(path);
    return protected_folds_to(name, strlen(name), word);
}

bool guard_is_named_any(const char *path, const char *const *words)
{
    const char *name = path_last_name(path);
    size_t length = strlen(name);
    while (*words && !protected_folds_to(name, length, *words))
        words++;
    return *words;
}
