#include "supervisor/guard/staging.h"

#include "policy/base/buffer.h"
#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "policy/git/hooks.h"
#include "supervisor/fs/lock.h"
#include "supervisor/guard/git.h"
#include "supervisor/guard/publish.h"
#include "supervisor/guard/validate.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

struct stage {
    char *path; /* NULL while the stage is free */
    char *exe;
    pid_t opener;
    struct verdict verdict; /* of the path rules, on the open */
    bool is_flagged;
    int memory, folder;
    struct file_key key;
    struct stat replaced; /* zeroed if there was no file */
    bool is_touch;        /* opened as touch opens a new file, to write nothing */
    bool is_void;         /* a duplicate was refused, so the writer has been told that it failed */
};

struct staging {
    struct stage stages[STAGING_MAX_FILES];
    /*
     * A call cannot both fail and run, so a close that fails leaves this in the caller's slot: a
     * file that takes no writes, and whose slot counts as free.
     */
    int filler;
    struct file_key filler_key;
};

static bool is_key(const struct stat *status, struct file_key key)
{
    return status->st_dev == key.device && status->st_ino == key.inode;
}

static void stage_release(struct stage *stage)
{
    close(stage->memory);
    close(stage->folder);
    free(stage->path);
    free(stage->exe);
    *stage = (struct stage){0};
}

static void report(struct session *session, const struct stage *stage, const struct rule *rule,
                   const char *detail)
{
    struct event event = {
        .op = OP_WRITE, .verdict = {false, rule}, .path = stage->path, .detail = detail};
    (void)report_event_by(session, &(struct actor){stage->opener, stage->exe}, &event);
}

/* Whether the name still is what the path rules allowed at the open. */
static bool is_in_place(const struct session *session, const struct stage *stage)
{
    AUTO_FREE char *folder = NULL;
    AUTO_FREE char *expected = tree_view_parent(stage->path);
    return fd_resolved_path(session, stage->folder, &folder) == 0 && strcmp(folder, expected) == 0;
}

/* Publishes a file and logs that. Without a call to hold the log for, the record comes second. */
static int publish_logged(struct session *session, struct call *call, const struct stage *stage,
                          const struct buffer *contents, const struct stat *like)
{
    const char *name = path_last_name(stage->path);
    struct stat old = {0};
    struct event event = {.op = OP_WRITE,
                          .verdict = stage->verdict,
                          .path = stage->path,
                          .created = fstatat(stage->folder, name, &old, AT_SYMLINK_NOFOLLOW) < 0,
                          .flagged = stage->is_flagged};
    event.facts.type = old.st_mode & S_IFMT;
    int error = call ? report_intent(call, &event) : 0;
    if (error < 0)
        return error;
    event.error = publish_file(stage->folder, name, contents, like, 0);
    if (call)
        report_outcome(call, event.error);
    else
        (void)report_event_by(session, &(struct actor){stage->opener, stage->exe}, &event);
    return event.error;
}

static int publish(struct session *session, struct call *call, const struct stage *stage,
                   const struct buffer *contents, const struct stat *like)
{
    struct event refusal = {0};
    if (session->undo &&
        undo_before_publishing(session, stage->folder, stage->path, &refusal) < 0) {
        report(session, stage, refusal.verdict.rule, refusal.detail);
        return -EACCES;
    }
    int error = publish_logged(session, call, stage, contents, like);
    if (session->undo)
        undo_after_publishing(session, error);
    return error;
}

/* Judges and publishes a stage. Nothing else may be changing the tree. */
static int settle(struct session *session, struct call *call, const struct stage *stage)
{
    AUTO_FREE char *folder = tree_view_parent(stage->path);
    AUTO_GUARD_CONTEXT struct guard_context ctx = {
        .guard = session->guard, .view = {.near_path = folder, .near = stage->folder}};
    char name[FD_PATH_SIZE];
    enum role role = layout_role(&ctx, stage->path);
    struct stat status;
    int error = errno_of(fstat(stage->memory, &status));
    if (error == 0)
        error = errno_of(fchmod(stage->memory, S_IRUSR));
    if (error == 0)
        error = buffer_read_file(&ctx.contents, AT_FDCWD, fd_path(stage->memory, name),
                                 layout_size_limit(role));
    if (error < 0)
        error = validate_refuse_unread(&ctx, role, error, "it is unreadable");
    else if (!is_in_place(session, stage))
        error =
            guard_refuse(&ctx, BUILTIN(GIT_STAGED_FILE), "its folder was moved while it was open");
    else
        error = git_guard_check_contents(&ctx, stage->path);
    if (error < 0) {
        report(session, stage, ctx.rule, ctx.detail.length ? ctx.detail.data : NULL);
        return error;
    }
    error = publish(session, call, stage, &ctx.contents, &status);
    if (error == 0)
        git_guard_note_name(&ctx, stage->path, true);
    return error;
}

/* Settles a stage that its writer never closed, unless a later change would be lost by that. */
static void settle_abandoned(struct session *session, struct stage *stage)
{
    struct stat now = {0};
    (void)fstatat(stage->folder, path_last_name(stage->path), &now, AT_SYMLINK_NOFOLLOW);
    bool is_unchanged = is_key(&now, file_key_of(&stage->replaced)) &&
                        now.st_mtim.tv_sec == stage->replaced.st_mtim.tv_sec &&
                        now.st_mtim.tv_nsec == stage->replaced.st_mtim.tv_nsec;
    int error = !stage->is_void && is_unchanged ? settle(session, NULL, stage) : 0;
    if (error < 0 && error != -EACCES)
        report(session, stage, BUILTIN(GIT_STAGED_FILE), strerrordesc_np(-error));
    if (!stage->is_void && !is_unchanged)
        report(session, stage, BUILTIN(GIT_STAGED_FILE),
               "it was never closed, and has been replaced since");
    stage_release(stage);
}

static struct stage *free_stage(struct staging *staging)
{
    for (struct stage *stage = staging->stages; stage < staging->stages + STAGING_MAX_FILES;
         stage++) {
        if (stage->path && stage->is_void && kill(stage->opener, 0) < 0 && errno == ESRCH)
            stage_release(stage);
        if (!stage->path)
            return stage;
    }
    return NULL;
}

static int stat_slot(struct call *call, int slot, struct stat *status)
{
    AUTO_FD int fd = call_pin_fd(call, slot);
    return fd < 0 ? fd : errno_of(fstat(fd, status));
}

static int free_slot(struct call *call, const struct staging *staging)
{
    for (int slot = GUARD_FIRST_FD; slot < GUARD_FIRST_FD + GUARD_FD_COUNT; slot++) {
        struct stat status;
        int error = stat_slot(call, slot, &status);
        if (error == -EBADF || (error == 0 && is_key(&status, staging->filler_key)))
            return slot;
    }
    return -EMFILE;
}

static int start(struct guard *guard)
{
    AUTO_FD int filler = memfd_create("closed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stat status;
    if (filler < 0 || fcntl(filler, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW) < 0 ||
        fstat(filler, &status) < 0)
        return last_error();
    guard->staging = NEW(struct staging);
    guard->staging->filler = take_fd(&filler);
    guard->staging->filler_key = file_key_of(&status);
    return 0;
}

/* The kernel's own answer to the open, which the file in memory would not give. */
static int check_access(const struct entry *entry)
{
    if (entry->parent < 0)
        return -EACCES;
    if (entry->exists && faccessat(entry->parent, entry->name, W_OK, AT_EACCESS) < 0)
        return last_error();
    return errno_of(faccessat(entry->parent, ".", W_OK | X_OK, AT_EACCESS));
}

/* Notes the cap that an open has met, and returns the error for it. */
static int meet_cap(struct guard_context *ctx, int error)
{
    ctx->cap_met = error == -ENFILE
                       ? "a run may have 256 control files open for writing"
                       : "a process may have 8 control files open for writing, as descriptors "
                         "1008 to 1015, which its limit on open files must allow";
    return error;
}

int staging_open(struct guard_context *ctx, const struct change *change)
{
    struct call *call = ctx->call;
    struct guard *guard = call->session->guard;
    const struct entry *entry = change->entry;
    int error = check_access(entry);
    if (error == 0 && !guard->staging)
        error = start(guard);
    if (error < 0)
        return error;
    struct stage *stage = free_stage(guard->staging);
    int slot = stage ? free_slot(call, guard->staging) : -ENFILE;
    if (slot < 0)
        return meet_cap(ctx, slot);

    mode_t mode = entry->exists ? entry->status.st_mode : change->mode & ~call_umask(call);
    AUTO_FD int memory = memfd_create("staged", MFD_CLOEXEC);
    AUTO_FD int folder = fcntl(entry->parent, F_DUPFD_CLOEXEC, 0);
    struct stat status;
    if (memory < 0 || folder < 0 || fchmod(memory, mode & ACCESSPERMS) < 0 ||
        fcntl(memory, F_SETFL, change->flags & O_APPEND) < 0 || fstat(memory, &status) < 0)
        return last_error();
    int installed = call_install_fd(call, memory, slot, change->flags & O_CLOEXEC);
    if (installed < 0)
        return installed == -EBADF ? meet_cap(ctx, -EMFILE) : installed;
    *stage = (struct stage){
        .path = copy_string(entry->path),
        .exe = copy_string(call_exe(call)),
        .opener = call_pid(call),
        .verdict = change->event.verdict,
        .is_flagged = ctx->flagged,
        .is_touch = !entry->exists &&
                    (change->flags & (O_NONBLOCK | O_TRUNC | O_APPEND | O_EXCL)) == O_NONBLOCK,
        .memory = take_fd(&memory),
        .folder = take_fd(&folder),
        .key = file_key_of(&status),
        .replaced = entry->exists ? entry->status : (struct stat){0},
    };
    return installed;
}

static struct stage *find_stage(struct guard *guard, const struct stat *status)
{
    for (size_t i = 0; guard->staging && i < STAGING_MAX_FILES; i++) {
        struct stage *stage = &guard->staging->stages[i];
        if (stage->path && is_key(status, stage->key))
            return stage;
    }
    return NULL;
}

/* Whether the call's first argument is a staged file, which `status` then describes. */
static bool names_a_stage(struct call *call, struct stat *status)
{
    struct guard *guard = call->session->guard;
    LOCKED(&guard->mutex);
    return guard->staging && stat_slot(call, (int)call->args[0], status) == 0 &&
           call_confirm(call) == 0 && find_stage(guard, status);
}

long guard_close(struct call *call)
{
    struct guard *guard = call->session->guard;
    struct stat status;
    if (!names_a_stage(call, &status))
        return CALL_CONTINUE;
    AUTO_TREE_LOCK struct tree_lock lock = tree_lock(call->session, LOCK_EXCLUSIVE);
    LOCKED(&guard->mutex);
    struct stage *stage = find_stage(guard, &status);
    /* A child closes what it inherited long before its parent has finished writing. */
    if (!stage || stage->opener != call_pid(call))
        return CALL_CONTINUE;
    int error = stage->is_void ? -EACCES : settle(call->session, call, stage);
    stage_release(stage);
    if (error == 0)
        return CALL_CONTINUE;
    (void)call_install_fd(call, guard->staging->filler, (int)call->args[0], true);
    return error;
}

long guard_dup(struct call *call)
{
    struct guard *guard = call->session->guard;
    struct stat status;
    if (!names_a_stage(call, &status))
        return CALL_CONTINUE;
    AUTO_TREE_LOCK struct tree_lock lock = tree_lock(call->session, LOCK_EXCLUSIVE);
    LOCKED(&guard->mutex);
    struct stage *stage = find_stage(guard, &status);
    if (!stage || stage->is_void)
        return -EACCES;
    stage->is_void = true;
    /* When its dup fails, touch goes on by name, and succeeds if the file is there. */
    if (stage->is_touch)
        (void)settle(call->session, call, stage);
    else if (git_hook_has_lfs_name(path_last_name(stage->path)))
        report(call->session, stage, BUILTIN(GIT_HOOKS), NULL);
    else
        report(call->session, stage, BUILTIN(GIT_STAGED_FILE), NULL);
    return -EACCES;
}

void staging_free(struct session *session)
{
    struct staging *staging = session->guard->staging;
    if (!staging)
        return;
    for (size_t i = 0; i < STAGING_MAX_FILES; i++)
        if (staging->stages[i].path)
            settle_abandoned(session, &staging->stages[i]);
    close(staging->filler);
    free(staging);
}
