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

struct move {
    struct guard_context *ctx;
    const char *source;
    struct targets after;
    int error;
};

static void note_root(struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *after = tree_view_after(&ctx->view, folder);
    map_insert(&ctx->moved_roots, after, strlen(after), 0);
}

static int find_root(const struct scan_item *item, void *context)
{
    struct move *move = context;
    struct guard_context present = {.guard = move->ctx->guard};
    bool is_dot_git = guard_is_named(item->name, ".git");
    if (!is_dot_git && !guard_is_named(item->name, "head") &&
        !guard_is_named(item->name, "worktrees"))
        return 0;
    AUTO_FREE char *path = text_format("%s%s", move->source, item->relative);
    AUTO_FREE char *folder = tree_view_parent(path);
    if (!is_dot_git && !layout_is_complete(&present.view, folder, NULL))
        return 0;
    if (move->ctx->moved_roots.count > REPOSITORIES_MAX)
        return -E2BIG;
    repositories_learn(&present, folder);
    note_root(move->ctx, folder);
    if (is_dot_git && item->type == DT_DIR)
        note_root(move->ctx, path);
    return 0;
}

static void find_known_root(const void *folder, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct move *move = context;
    if (path_is_within(folder, move->source))
        note_root(move->ctx, folder);
}

int move_gather(struct guard_context *ctx, const struct entry *source)
{
    struct guard *guard = ctx->guard;
    struct move move = {.ctx = ctx, .source = source->path};
    /* All that is in a folder of the run's making came there under guard, and is known. */
    if (creators_find(&guard->creators, &source->status) && !guard_in_tmpdir(guard, source->path)) {
        AUTO_MAP struct map owners = {0};
        targets_owners_below(&guard->repositories.targets, source->path, &owners);
        map_each(&owners, find_known_root, &move);
        return 0;
    }
    int error = scan_tree(source->parent, source->name, find_root, &move);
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

static void visit_moved_root(const void *folder, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct move *move = context;
    if (move->error < 0 || guard_in_tmpdir(move->ctx->guard, folder))
        return;
    move->error = check_moved_root(move->ctx, folder);
    follow_root(move->ctx, folder, &move->after);
}

struct staying {
    struct guard_context *ctx;
    const char *folder;
};

/*
 * A repository that stays may not be handed another's hook commands. They are under guard too, but
 * in a new worktree the run has been free to write them.
 */
static int check_own_commands(const char *path, unsigned mask, void *context)
{
    const struct staying *staying = context;
    struct guard_context *ctx = staying->ctx;
    struct stat status;
    if (!(mask & TARGET_MANAGED) || tree_view_is_absent(tree_view_stat(&ctx->view, path, &status)))
        return 0;
    AUTO_FREE char *now = tree_view_before(&ctx->view, path);
    AUTO_MAP struct map owners = {0};
    targets_owners_above(&ctx->guard->repositories.targets, now, TARGET_MANAGED, &owners);
    return map_find(&owners, staying->folder, strlen(staying->folder)) ? 0
                                                                       : managers_refuse(ctx, path);
}

static void visit_staying_root(const void *folder, size_t length, void *value, void *context)
{
    (void)value;
    struct move *move = context;
    const struct tree_view *view = &move->ctx->view;
    if (length == 0) {
        follow_global(move->ctx, &move->after);
        return;
    }
    if (move->error < 0 || path_is_within(folder, view->from) || path_is_within(folder, view->to))
        return;
    AUTO_TARGETS struct targets own = {0};
    follow_root(move->ctx, folder, &own);
    move->error = targets_each(&own, check_own_commands, &(struct staying){move->ctx, folder});
    targets_add_all(&move->after, &own);
}

/* Hooks may move only along with their repository; anything else would take them from it. */
static int check_hooks_stay(const char *path, unsigned mask, void *context)
{
    struct move *move = context;
    AUTO_FREE char *after = tree_view_after(&move->ctx->view, path);
    if (!after || strcmp(after, path) == 0)
        return 0;
    unsigned lost = mask & ~targets_exactly_at(&move->after, after);
    move->ctx->frees_lead |= lost & (TARGET_CONFIG | TARGET_HOOKS | TARGET_MANAGED);
    struct tree_view present = {0};
    struct stat status;
    if ((lost & TARGET_HOOKS && layout_has_hooks(&present, path)) ||
        (lost & TARGET_HOOK && tree_view_stat(&present, path, &status) == 0))
        return guard_refuse(move->ctx, BUILTIN(GIT_HOOKS), path);
    if (!(lost & (TARGET_SETS_HOOKS | TARGET_MANAGED)) ||
        tree_view_stat(&present, path, &status) < 0)
        return 0;
    return lost & TARGET_SETS_HOOKS ? guard_refuse(move->ctx, BUILTIN(GIT_HOOK_SETTINGS), path)
                                    : managers_refuse(move->ctx, path);
}

/* A rename can change only the repositories that lead to or through one of its two names. */
static void find_affected(const struct guard_context *ctx, const char *from, const char *to,
                          struct map *roots)
{
    targets_owners_below(&ctx->guard->repositories.targets, from, roots);
    targets_owners_below(&ctx->guard->repositories.targets, to, roots);
}

int move_check(struct guard_context *ctx)
{
    const struct targets *known = &ctx->guard->repositories.targets;
    const struct tree_view *view = &ctx->view;
    struct move move = {.ctx = ctx};
    AUTO_MAP struct map affected = {0};
    find_affected(ctx, view->from, view->to, &affected);
    ctx->moves_targets = true;
    map_each(&ctx->moved_roots, visit_moved_root, &move);
    map_each(&affected, visit_staying_root, &move);
    if (move.error == 0)
        move.error = validate_targets(ctx, &move.after);
    if (move.error == 0)
        move.error = targets_each_below(known, view->from, check_hooks_stay, &move);
    if (move.error == 0 && view->is_exchange)
        move.error = targets_each_below(known, view->to, check_hooks_stay, &move);
    targets_clear(&move.after);
    return move.error;
}

void move_finish(struct guard_context *ctx, const struct change *change)
{
    if (!ctx->moves_targets)
        return;
    /* A stale lead at the new place would vouch for whatever has just arrived there. */
    find_affected(ctx, change->entry->path, change->to->path, &ctx->moved_roots);
    repositories_learn_each(ctx, &ctx->moved_roots);
}
