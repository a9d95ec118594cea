#include "supervisor/guard/move.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/creators.h"
#include "supervisor/guard/follow.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/validate.h"

struct root_search {
    struct guard_context *ctx;
    const char *source;
};

static void note_root(struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *after = tree_view_after(&ctx->view, folder);
    map_insert(&ctx->moved_roots, after, strlen(after), 0);
}

static int find_root(const struct scan_item *item, void *context)
{
    const struct root_search *search = context;
    struct guard_context present = {.guard = search->ctx->guard};
    bool is_dot_git = guard_is_named(item->name, ".git");
    if (!is_dot_git && !guard_is_named(item->name, "head") &&
        !guard_is_named(item->name, "worktrees"))
        return 0;
    AUTO_FREE char *path = text_format("%s%s", search->source, item->relative);
    AUTO_FREE char *folder = tree_view_parent(path);
    if (!is_dot_git && !layout_is_complete(&present.view, folder, NULL))
        return 0;
    if (search->ctx->moved_roots.count > REPOSITORIES_MAX)
        return -E2BIG;
    repositories_learn(&present, folder);
    note_root(search->ctx, folder);
    if (is_dot_git && item->type == DT_DIR)
        note_root(search->ctx, path);
    return 0;
}

int move_gather(struct guard_context *ctx, const struct entry *source)
{
    struct guard *guard = ctx->guard;
    /* The guard saw everything enter a folder that the run has just made, so that needs no scan. */
    const struct made_folder *made = creators_find(ctx, source->path, &source->status);
    if (made && made->round == guard->round && !guard_in_tmpdir(guard, source->path)) {
        AUTO_MAP struct map owners = {0};
        targets_owners_below(&guard->repositories.targets, source->path, &owners);
        MAP_FOREACH(owner, &owners)
            if (path_is_within(owner.key, source->path))
                note_root(ctx, owner.key);
        return 0;
    }
    int error = scan_tree(source->parent, source->name, find_root,
                          &(struct root_search){ctx, source->path});
    if (error == -E2BIG)
        return guard_refuse(ctx, BUILTIN(GIT_TOO_MANY), NULL);
    if (error == -ELOOP)
        return guard_refuse(ctx, BUILTIN(GUARD_CAP), GUARD_TOO_DEEP);
    if (error < 0)
        return guard_refuse(ctx, BUILTIN(GIT_POINTER),
                            "the folder cannot be searched for repositories");
    return 0;
}

static int check_moved_root(struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *now = tree_view_before(&ctx->view, folder);
    bool is_git_dir =
        guard_is_named(folder, ".git") || layout_is_complete(&ctx->view, folder, NULL);
    int error = 0;
    if (is_git_dir && !validate_was_guarded(ctx, folder)) {
        error = validate_git_dir(ctx, folder);
    } else if (is_git_dir) {
        AUTO_FREE char *commondir = tree_view_join(folder, "commondir");
        error = validate_control_file(ctx, ROLE_COMMONDIR, commondir, false);
    }
    AUTO_FREE char *dot_git = tree_view_join(folder, ".git");
    struct stat status;
    if (error == 0 && now && guard_in_tmpdir(ctx->guard, now) &&
        tree_view_stat(&ctx->view, dot_git, &status) == 0 && !S_ISLNK(status.st_mode))
        return validate_control_file(ctx, ROLE_DOT_GIT, dot_git, true);
    return error;
}

/*
 * A rename may not give a repository the hook manager files of another. Those are guarded too, but
 * if the other is a new worktree, the run was allowed to write them.
 */
static int check_own_commands(struct guard_context *ctx, const char *root, const char *path)
{
    struct stat status;
    if (tree_view_is_absent(tree_view_stat(&ctx->view, path, &status)))
        return 0;
    AUTO_FREE char *now = tree_view_before(&ctx->view, path);
    AUTO_MAP struct map owners = {0};
    targets_owners_above(&ctx->guard->repositories.targets, now, TARGET_MANAGED, &owners);
    return map_find(&owners, root, strlen(root)) ? 0 : managers_refuse(ctx, path);
}

/* Judges a repository that the rename does not move, and adds the targets that it will have. */
static int check_staying_root(struct guard_context *ctx, const char *root, struct targets *outcome)
{
    if (path_is_within(root, ctx->view.from) || path_is_within(root, ctx->view.to))
        return 0;
    AUTO_TARGETS struct targets own = {0};
    follow_root(ctx, root, &own);
    MAP_FOREACH(target, &own.exact)
        if (targets_kinds_of(target.value) & TARGET_MANAGED &&
            check_own_commands(ctx, root, target.key) < 0)
            return -EACCES;
    targets_add_all(outcome, &own);
    return 0;
}

/* Hooks may move only together with their repository. Any other move would disable them. */
static int check_hooks_stay(struct guard_context *ctx, const struct target *target,
                            const struct targets *outcome)
{
    const char *path = target->key;
    AUTO_FREE char *after = tree_view_after(&ctx->view, path);
    if (!after || strcmp(after, path) == 0)
        return 0;
    unsigned lost = targets_kinds_of(target) & ~targets_exactly_at(outcome, after);
    ctx->leaves_guard |= lost & (TARGET_CONFIG | TARGET_HOOKS | TARGET_MANAGED);
    struct tree_view present = {0};
    struct stat status;
    if ((lost & TARGET_HOOKS && layout_has_hooks(&present, path)) ||
        (lost & TARGET_HOOK && tree_view_stat(&present, path, &status) == 0))
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), path);
    if (!(lost & (TARGET_SETS_HOOKS | TARGET_MANAGED)) ||
        tree_view_stat(&present, path, &status) < 0)
        return 0;
    return lost & TARGET_SETS_HOOKS ? guard_refuse(ctx, BUILTIN(GIT_HOOK_SETTINGS), path)
                                    : managers_refuse(ctx, path);
}

/* A rename can change only the repositories that lead to or through one of its two names. */
static void find_affected(const struct guard_context *ctx, const char *from, const char *to,
                          struct map *roots)
{
    targets_owners_below(&ctx->guard->repositories.targets, from, roots);
    targets_owners_below(&ctx->guard->repositories.targets, to, roots);
}

static int check_targets_below(struct guard_context *ctx, const char *path,
                               const struct targets *outcome)
{
    AUTO_FREE const struct target **below =
        targets_list_below(&ctx->guard->repositories.targets, path);
    for (size_t i = 0; below[i]; i++)
        if (targets_kinds_of(below[i]) != TARGET_WAY &&
            check_hooks_stay(ctx, below[i], outcome) < 0)
            return -EACCES;
    return 0;
}

int move_check(struct guard_context *ctx)
{
    const struct tree_view *view = &ctx->view;
    AUTO_TARGETS struct targets outcome = {0};
    AUTO_MAP struct map affected = {0};
    find_affected(ctx, view->from, view->to, &affected);
    ctx->moves_targets = true;
    int error = 0;
    MAP_FOREACH(root, &ctx->moved_roots) {
        if (guard_in_tmpdir(ctx->guard, root.key))
            continue;
        if ((error = check_moved_root(ctx, root.key)) < 0)
            return error;
        follow_root(ctx, root.key, &outcome);
    }
    MAP_FOREACH(root, &affected) {
        if (!root.key_size)
            follow_global(ctx, &outcome);
        else if ((error = check_staying_root(ctx, root.key, &outcome)) < 0)
            return error;
    }
    error = validate_targets(ctx, &outcome) ?: check_targets_below(ctx, view->from, &outcome);
    return error == 0 && view->is_exchange ? check_targets_below(ctx, view->to, &outcome) : error;
}

void move_finish(struct guard_context *ctx, const struct change *change)
{
    if (!ctx->moves_targets)
        return;
    /* A stale target at the new path would make what has just arrived there count as judged. */
    find_affected(ctx, change->entry->path, change->to->path, &ctx->moved_roots);
    repositories_learn_each(ctx, &ctx->moved_roots);
}
