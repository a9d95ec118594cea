#include "supervisor/guard/rewrite.h"

#include "policy/builtin/rules.h"
#include "policy/git/hooks.h"
#include "policy/git/program.h"
#include "supervisor/guard/git.h"
#include "supervisor/guard/layout.h"

#include <fcntl.h>

struct deleter {
    pid_t pid;
    char exe[];
};

/* Reads the hook that a refusal was about. Comparing with it must not reveal a hidden file. */
static bool read_hook(const struct guard_context *ctx, const struct entry *entry,
                      struct buffer *contents)
{
    if ((ctx->rule != BUILTIN(GIT_HOOKS) && ctx->rule != BUILTIN(GIT_HOOK_MANAGER)) ||
        ctx->guard->session->is_dry_run || !entry->exists || !S_ISREG(entry->status.st_mode) ||
        !guard_covers(ctx->guard, entry) || !guard_may_read(ctx->guard, entry))
        return false;
    enum role role = layout_role(ctx, entry->path);
    return (role == ROLE_HOOK || role == ROLE_SAMPLE || role == ROLE_LFS_HOOK) &&
           tree_view_read(&ctx->view, entry->path, contents) == 0;
}

static bool are_equal(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

static void note_written_back(struct guard_context *ctx, const char *path)
{
    map_remove(&ctx->guard->deleted_hooks, path, strlen(path));
}

static bool is_from_manager(const struct guard_context *ctx, const char *path,
                            const struct buffer *hook)
{
    AUTO_FREE char *folder = tree_view_parent(path);
    AUTO_MAP struct map files = {0};
    git_manager_files(buffer_text(hook), &files);
    return (files.count > 0 || guard_is_named(folder, "_")) &&
           guard_targets_at(ctx->guard, folder) & TARGET_HOOKS;
}

/* Git deletes a file before it checks it out, and must learn that it cannot. */
static bool defer_deletion(struct guard_context *ctx, const struct change *change,
                           const struct buffer *hook)
{
    const char *path = change->entry->path, *exe = call_exe(ctx->call);
    if (change->flags || git_program_is_git(exe) || !is_from_manager(ctx, path, hook))
        return false;
    note_written_back(ctx, path);
    struct deleter *deleter = map_insert(&ctx->guard->deleted_hooks, path, strlen(path),
                                         sizeof(*deleter) + strlen(exe) + 1);
    deleter->pid = call_pid(ctx->call);
    memcpy(deleter->exe, exe, strlen(exe) + 1);
    return true;
}

/* A file with the hook's own bytes is renamed over it. The copy gets the hook's mode and times. */
static int admit_rename(struct guard_context *ctx, const struct change *change,
                        const struct buffer *hook)
{
    AUTO_GUARD_CONTEXT struct guard_context source = {ctx->guard, ctx->call, ctx->view};
    buffer_truncate(&ctx->contents, 0);
    if (change->flags || !S_ISREG(change->entry->status.st_mode) ||
        tree_view_read(&ctx->view, change->entry->path, &ctx->contents) < 0 ||
        !are_equal(hook, &ctx->contents) ||
        git_guard_check(&source, &(struct change){OP_DELETE, change->entry}) < 0)
        return -EACCES;
    guard_restart(ctx);
    ctx->must_act = ctx->keeps_attributes = true;
    note_written_back(ctx, change->to->path);
    return 0;
}

int rewrite_admit(struct guard_context *ctx, const struct change *change)
{
    const struct entry *entry = change->entry;
    AUTO_BUFFER struct buffer hook = {0};
    if (change->op == OP_LINK || !read_hook(ctx, change->to ?: entry, &hook))
        return -EACCES;
    if (change->to)
        return admit_rename(ctx, change, &hook);
    bool stages = change->is_open && !(change->flags & O_APPEND);
    bool keeps_mode = change->op == OP_ATTRIB && change->mode &&
                      change->mode == (entry->status.st_mode & ALLPERMS);
    if (!stages && !keeps_mode && !(change->op == OP_DELETE && defer_deletion(ctx, change, &hook)))
        return -EACCES;
    guard_restart(ctx);
    ctx->must_act = ctx->stages_hook = stages;
    ctx->changes_nothing = !stages;
    return 0;
}

int rewrite_admit_contents(struct guard_context *ctx, const struct entry *entry)
{
    AUTO_BUFFER struct buffer hook = {0};
    ctx->rule = BUILTIN(GIT_HOOKS);
    if (!read_hook(ctx, entry, &hook) || !are_equal(&hook, &ctx->contents))
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), "it can only be rewritten as it is");
    guard_restart(ctx);
    ctx->changes_nothing = true;
    note_written_back(ctx, entry->path);
    return 0;
}

static struct map take_deleted(struct guard *guard)
{
    GUARD_LOCKED(guard);
    struct map deleted = guard->deleted_hooks;
    guard->deleted_hooks = (struct map){0};
    return deleted;
}

void rewrite_report(struct session *session)
{
    AUTO_MAP struct map deleted = take_deleted(session->guard);
    MAP_FOREACH(hook, &deleted) {
        const struct deleter *deleter = hook.value;
        struct event event = {OP_DELETE,
                              {false, BUILTIN(GIT_HOOKS)},
                              hook.key,
                              .detail = "it was not written back, and has been kept"};
        (void)report_event_by(session, &(struct actor){deleter->pid, deleter->exe}, &event);
    }
}
