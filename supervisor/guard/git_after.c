/* Updates what the guard knows about repositories, after a change has been made. */
#include "supervisor/guard/git.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/move.h"
#include "supervisor/guard/repositories.h"

#include <stdio.h>

static bool is_config_name(const char *path)
{
    return guard_is_named(path, "config") || guard_is_named(path, "config.worktree");
}

bool git_guard_is_plain(const struct change *change)
{
    const char *path = change->entry->path;
    return (change->op == OP_WRITE || change->op == OP_ATTRIB || change->op == OP_MKDIR ||
            (change->op == OP_DELETE && S_ISREG(change->entry->status.st_mode))) &&
           !is_config_name(path) && !guard_is_named(path, ".git") && !layout_is_marker(path);
}

void git_guard_note_name(const struct guard_context *ctx, const char *path, bool is_new)
{
    if (ctx->sets_inputs) {
        AUTO_MAP struct map readers = {0};
        targets_owners_below(&ctx->guard->repositories.targets, path, &readers);
        repositories_learn_each(ctx, &readers);
    }
    bool is_config = is_config_name(path);
    if (!is_config && !guard_is_named(path, ".git") && !(is_new && layout_is_marker(path)))
        return;
    AUTO_FREE char *folder = tree_view_parent(path);
    repositories_learn(ctx, folder);
    if (is_config && guard_is_named(folder, ".git")) {
        AUTO_FREE char *worktree = tree_view_parent(folder);
        repositories_learn(ctx, worktree);
    }
}

static void note_removal(const struct guard_context *ctx, const struct entry *entry)
{
    struct repositories *known = &ctx->guard->repositories;
    if (S_ISDIR(entry->status.st_mode)) {
        repositories_unmark(known, &entry->status);
        repositories_note_loss(ctx, entry->path);
    }
    if (guard_is_named(entry->path, ".git")) {
        AUTO_FREE char *worktree = tree_view_parent(entry->path);
        repositories_note_loss(ctx, worktree);
    }
    if (S_ISLNK(entry->status.st_mode) && guard_targets_at(ctx->guard, entry->path))
        repositories_refresh_at(ctx, entry->path, NULL);
}

void git_guard_finish(struct guard_context *ctx, const struct change *change)
{
    const struct entry *made = change->to ? change->to : change->entry;
    if (change->op == OP_DELETE) {
        note_removal(ctx, made);
        return;
    }
    if (change->op == OP_RENAME && made->exists && !(change->flags & RENAME_EXCHANGE))
        note_removal(ctx, made);
    move_finish(ctx, change);
    if (change->op == OP_MKDIR && guard_covers(ctx->guard, made))
        repositories_skip(&ctx->guard->repositories, made->path);
    if (guard_covers(ctx->guard, made) && (!made->exists || change->op == OP_RENAME))
        git_guard_note_name(ctx, made->path, !made->exists);
    if (change->op == OP_RENAME && change->flags & RENAME_EXCHANGE)
        git_guard_note_name(ctx, change->entry->path, false);
}
