/* The part of validate.h that judges the targets which a repository is about to get. */
#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "policy/git/config.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/masked.h"
#include "supervisor/guard/follow.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/validate.h"

static bool is_unguarded(const struct guard *guard, const char *path)
{
    return guard_in_tmpdir(guard, path) || path_is_within(path, "/proc");
}

bool validate_may_be_worktree(const struct guard_context *ctx, const char *folder)
{
    struct verdict verdict = policy_check_path(guard_policy(ctx->guard), ACCESS_WRITE, folder);
    if (!verdict.allow || is_unguarded(ctx->guard, folder))
        return false;
    if (verdict.rule->kind == RULE_SCRATCH && strcmp(verdict.rule->path, folder) == 0)
        return false;
    AUTO_FREE char *inside = tree_view_join(folder, "file");
    return layout_role(ctx, inside) == ROLE_NONE && layout_state(ctx, folder) == FOLDER_ORDINARY;
}

/* Git may be made to read only what the run could read for itself. */
static bool may_be_input(const struct guard_context *ctx, const char *path)
{
    const struct guard *guard = ctx->guard;
    AUTO_FREE char *name = copy_string(path);
    struct entry entry = {.path = name};
    int error = tree_view_stat(&ctx->view, path, &entry.status);
    if (error < 0 && !tree_view_is_absent(error)) /* it could be a symlink to anywhere */
        return false;
    entry.exists = error == 0;
    bool is_device =
        verdict_is_device_path(guard_policy(guard), path) && strcmp(path, "/dev/null") != 0;
    return !is_unguarded(guard, path) && !is_device &&
           policy_check_path(guard_policy(guard), ACCESS_READ, path).allow &&
           !masked_find(guard->session->masked_files, &entry);
}

/* Judges a path for the kinds in `fresh`, as which it has not been guarded so far. */
static int validate_new_target(struct guard_context *ctx, const char *path, unsigned fresh)
{
    if (fresh & TARGET_INPUTS && !may_be_input(ctx, path))
        return guard_refuse(ctx, BUILTIN(GIT_INPUT_FILE), path);
    if (!(fresh & ~(unsigned)(TARGET_INPUTS | TARGET_SETS_HOOKS | TARGET_PREK)))
        return 0;
    if (is_unguarded(ctx->guard, path) || fresh & TARGET_UNKNOWN)
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), path);
    if (fresh & TARGET_WORKTREE && !validate_may_be_worktree(ctx, path))
        return guard_refuse(ctx, BUILTIN(GIT_CONFIG), "core.worktree");
    struct stat status;
    int error = tree_view_stat(&ctx->view, path, &status);
    if (tree_view_is_absent(error))
        return 0;
    if (fresh & TARGET_HOOK)
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), path);
    if (fresh & TARGET_HOOKS && validate_hooks_folder(ctx, path, true) < 0)
        return -EACCES;
    if (fresh & TARGET_MANAGED)
        return managers_refuse(ctx, path);
    if (fresh & TARGET_GIT_DIR && (error < 0 || !S_ISDIR(status.st_mode)))
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), path);
    /* A submodule or worktree is meant to have the hooks and settings that the user gave it. */
    if (fresh & TARGET_GIT_DIR && !(layout_is_nested(ctx, path) && validate_was_guarded(ctx, path)))
        error = validate_git_dir(ctx, path);
    if (error == 0 && fresh & TARGET_CONFIG && guard_covers_config(ctx->guard))
        return validate_control_file(ctx, ROLE_CONFIG, path, true);
    if (error < 0 && !ctx->rule)
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), path);
    return error;
}

static int validate_target(struct guard_context *ctx, const char *path, unsigned kinds)
{
    AUTO_FREE char *now = tree_view_before(&ctx->view, path);
    unsigned known = targets_exactly_at(&ctx->guard->repositories.targets, now ? now : path);
    if (now && strcmp(now, path) != 0)
        known &= ~(TARGET_WORKTREE | TARGET_UNKNOWN);
    unsigned fresh = kinds & ~known;
    return fresh ? validate_new_target(ctx, path, fresh) : 0;
}

static int validate_kinds(struct guard_context *ctx, const struct targets *targets, unsigned kinds)
{
    if (targets->is_full)
        return guard_refuse(ctx, BUILTIN(GUARD_CAP), GUARD_TOO_MANY_TARGETS);
    MAP_FOREACH(target, &targets->exact) {
        unsigned judged = targets_kinds_of(target.value) & kinds;
        int error = judged ? validate_target(ctx, target.key, judged) : 0;
        if (error < 0)
            return error;
    }
    return 0;
}

int validate_targets(struct guard_context *ctx, const struct targets *targets)
{
    return validate_kinds(ctx, targets, ~(unsigned)TARGET_WAY);
}

int validate_new_repository(struct guard_context *ctx, const char *git_dir, const char *worktree)
{
    AUTO_TARGETS struct targets targets = {0};
    follow_repository(ctx, git_dir, worktree, &targets);
    return validate_kinds(ctx, &targets, TARGET_HOOKS | TARGET_HOOK | TARGET_INPUTS);
}

int validate_pointer(struct guard_context *ctx, const char *folder, const char *text)
{
    AUTO_TARGETS struct targets targets = {0};
    AUTO_FREE char *target = follow_pointer(ctx, folder, text, &targets);
    AUTO_FREE char *inside = tree_view_join(target, "HEAD");
    repositories_search(&(struct guard_context){.guard = ctx->guard}, inside);
    follow_repository(ctx, target, folder, &targets);
    return validate_targets(ctx, &targets);
}

static int find_input_setting(const char *key, const char *value, void *context)
{
    (void)value, (void)context;
    return git_input_key_index(key) >= 0 || strcmp(key, "core.worktree") == 0 ? -EEXIST : 0;
}

int validate_inputs(struct guard_context *ctx, const char *path, const struct buffer *config)
{
    if (git_config_read(buffer_text(config), config->length, find_input_setting, NULL) != -EEXIST)
        return 0;
    ctx->sets_inputs = true;
    struct guard_context proposed = {.guard = ctx->guard, .view = ctx->view};
    proposed.view.proposed_path = path;
    proposed.view.proposed = config;
    AUTO_TARGETS struct targets targets = {0};
    AUTO_MAP struct map readers = {0};
    targets_owners_below(&ctx->guard->repositories.targets, path, &readers);
    MAP_FOREACH(root, &readers) {
        if (root.key_size)
            follow_root(&proposed, root.key, &targets);
        else
            follow_global(&proposed, &targets);
    }
    /* The repository may be too new to be known. */
    AUTO_FREE char *git_dir = tree_view_parent(path);
    AUTO_FREE char *worktree = guard_is_named(git_dir, ".git") ? tree_view_parent(git_dir) : NULL;
    if (layout_state(ctx, git_dir) != FOLDER_ORDINARY)
        follow_repository(&proposed, git_dir, worktree, &targets);
    return validate_kinds(ctx, &targets, TARGET_INPUTS | TARGET_MANAGED);
}
