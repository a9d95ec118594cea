#include "supervisor/guard/staging.h"

#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "policy/git/hooks.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/lock.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/redirect.h"
#include "supervisor/guard/stage.h"

#include <fcntl.h>
#include <sys/mman.h>

/* The session for which threads serve redirections; NULL once it has ended. */
static struct session *watched;
static pthread_mutex_t watched_lock = PTHREAD_MUTEX_INITIALIZER;

struct staging {
    struct stage stages[STAGING_MAX_FILES];
    /*
     * A close that we fail is not run by the kernel, so the descriptor would stay open. We replace
     * it with this file, which cannot be written, and count that descriptor as free.
     */
    int filler;
    struct identity filler_identity;
};

/* Hold the tree lock exclusively. */
static void settle_abandoned(struct session *session)
{
    struct guard *guard = session->guard;
    for (size_t i = 0; i < STAGING_MAX_FILES; i++) {
        struct stage *stage = &guard->staging->stages[i];
        if (!stage_is_abandoned(stage))
            continue;
        stage_publish_rest(session, stage);
        GUARD_LOCKED(guard);
        guard->duplicated_stages -= stage->is_duplicated;
        stage_release(stage);
    }
}

static bool has_abandoned(struct guard *guard)
{
    GUARD_LOCKED(guard);
    for (size_t i = 0; guard->staging && i < STAGING_MAX_FILES; i++)
        if (stage_is_abandoned(&guard->staging->stages[i]))
            return true;
    return false;
}

void staging_settle(struct session *session)
{
    if (!has_abandoned(session->guard))
        return;
    TREE_LOCKED(&(struct call){session}, LOCK_EXCLUSIVE);
    settle_abandoned(session);
}

static struct stage *find_free_stage(struct staging *staging)
{
    for (struct stage *stage = staging->stages; stage < staging->stages + STAGING_MAX_FILES;
         stage++) {
        if (stage->is_void && !stage->is_duplicated && stage_is_abandoned(stage))
            stage_release(stage);
        if (!stage->file.path)
            return stage;
    }
    return NULL;
}

static int stat_slot(struct call *call, int slot, struct stat *status)
{
    AUTO_FD int fd = call_pin_fd(call, slot);
    return fd < 0 ? fd : errno_of(fstat(fd, status));
}

static int find_free_slot(struct call *call, const struct staging *staging)
{
    for (int slot = GUARD_FIRST_FD; slot < GUARD_FIRST_FD + GUARD_FD_COUNT; slot++) {
        struct stat status;
        int error = stat_slot(call, slot, &status);
        if (error == -EBADF || (error == 0 && identity_is(staging->filler_identity, &status)))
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
    guard->staging->filler_identity = identity_of(&status);
    return 0;
}

/* The error that opening the real file would give, since the file in memory always opens. */
static int check_access(const struct entry *entry)
{
    if (entry->parent < 0)
        return -EACCES;
    if (entry->exists && faccessat(entry->parent, entry->name, W_OK, AT_EACCESS) < 0)
        return last_error();
    return errno_of(faccessat(entry->parent, ".", W_OK | X_OK, AT_EACCESS));
}

/* Notes which cap an open has met, for guard_finish to report. Returns `error`. */
static int meet_cap(struct guard_context *ctx, int error)
{
    ctx->cap_met = error == -ENFILE
                       ? "a run may have 256 control files open for writing"
                       : "a process may have 8 control files open for writing, as descriptors "
                         "1008 to 1015, which its limit on open files must allow";
    return error;
}

/* Fills the file in memory as the open would find it, and opens it again for the writer. */
static int open_for_writer(const struct guard_context *ctx, const struct change *change, int memory)
{
    const struct entry *entry = change->entry;
    AUTO_BUFFER struct buffer old = {0};
    if (entry->exists && !(change->flags & O_TRUNC) && entry->status.st_size > 0) {
        int error = tree_view_read(&ctx->view, entry->path, &old) ?: buffer_write_fd(&old, memory);
        if (error < 0)
            return error;
    }
    char link[FD_PATH_SIZE];
    return errno_of(open(fd_path(memory, link), O_RDWR | O_CLOEXEC | (change->flags & O_APPEND)));
}

static void prepare_redirect(const struct guard_context *ctx, const struct change *change,
                             struct stage *stage)
{
    const char *path = change->entry->path;
    int how = change->flags & (O_NONBLOCK | O_TRUNC | O_APPEND | O_EXCL);
    stage->is_touch = !change->entry->exists && how == O_NONBLOCK;
    enum role role = layout_role(ctx, path);
    stage->is_todo = role == ROLE_TODO;
    stage->may_redirect = (change->flags & O_ACCMODE) == O_WRONLY && how & ~O_NONBLOCK &&
                          (stage->is_hook || stage->is_todo || role == ROLE_CONFIG);
    if (stage->may_redirect && tree_view_read(&ctx->view, path, &stage->old) < 0)
        buffer_truncate(&stage->old, 0);
    /* A config that is overwritten is replaced only as a whole, so that a refusal loses nothing. */
    stage->publishes_early =
        !stage->is_hook && (stage->is_todo || !(how & O_TRUNC) || !stage->old.length);
    stage->published_size = -1;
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
    struct stage *stage = find_free_stage(guard->staging);
    int slot = stage ? find_free_slot(call, guard->staging) : -ENFILE;
    if (slot < 0)
        return meet_cap(ctx, slot);

    mode_t mode = entry->exists ? entry->status.st_mode : change->mode & ~call_umask(call);
    AUTO_FD int memory = memfd_create("staged", MFD_CLOEXEC);
    AUTO_FD int folder = fd_pin(entry->parent);
    struct stat status;
    if (memory < 0 || folder < 0)
        return last_error();
    AUTO_FD int writer = open_for_writer(ctx, change, memory);
    if (writer < 0)
        return writer;
    if (fchmod(memory, mode & ACCESSPERMS) < 0 || fstat(memory, &status) < 0)
        return last_error();
    int installed = call_install_fd(call, writer, slot, change->flags & O_CLOEXEC);
    if (installed < 0)
        return installed == -EBADF ? meet_cap(ctx, -EMFILE) : installed;
    *stage = (struct stage){
        .file = {copy_string(entry->path),
                 {call_pid(call), copy_string(call_exe(call))},
                 change->event.verdict,
                 ctx->flagged,
                 take_fd(&memory)},
        .is_hook = ctx->stages_hook,
        .folder = take_fd(&folder),
        .memory = identity_of(&status),
        .replaced = entry->exists ? entry->status : (struct stat){0},
    };
    prepare_redirect(ctx, change, stage);
    return installed;
}

static struct stage *find_stage(struct guard *guard, const struct stat *status)
{
    for (size_t i = 0; guard->staging && i < STAGING_MAX_FILES; i++) {
        struct stage *stage = &guard->staging->stages[i];
        if (stage->file.path && identity_is(stage->memory, status))
            return stage;
    }
    return NULL;
}

/* Whether the call's first argument is a staged file, which `status` then describes. */
static bool names_a_stage(struct call *call, struct stat *status)
{
    struct guard *guard = call->session->guard;
    GUARD_LOCKED(guard);
    return guard->staging && stat_slot(call, (int)call->args[0], status) == 0 &&
           call_confirm(call) == 0 && find_stage(guard, status);
}

long guard_close(struct call *call)
{
    struct guard *guard = call->session->guard;
    struct stat status;
    if (!names_a_stage(call, &status))
        return CALL_CONTINUE;
    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    /* One command of a session may last all day, and must not run out of stages. */
    if (session_is_lasting(call->session))
        settle_abandoned(call->session);
    struct stage *stage = find_stage(guard, &status);
    /* Only the opener's close counts: a child may close its copy while the parent still writes. */
    if (!stage || stage->is_duplicated || stage->file.opener.pid != call_pid(call))
        return CALL_CONTINUE;
    int error = stage->is_void ? -EACCES : stage_publish(call, stage);
    GUARD_LOCKED(guard);
    stage_release(stage);
    if (error == 0)
        return CALL_CONTINUE;
    (void)call_install_fd(call, guard->staging->filler, (int)call->args[0], true);
    return error;
}

static void settle_watched(void)
{
    LOCKED(&watched_lock);
    if (watched) {
        live_policy_refresh(watched);
        staging_settle(watched);
    }
}

static int publish_watched(int memory, const struct buffer *text)
{
    LOCKED(&watched_lock);
    struct stat status;
    if (!watched || fstat(memory, &status) < 0)
        return -ESTALE;
    live_policy_refresh(watched);
    TREE_LOCKED(&(struct call){watched}, LOCK_EXCLUSIVE);
    struct stage *stage = find_stage(watched->guard, &status);
    return stage && !stage->is_void ? stage_publish_early(watched, stage, text) : -ESTALE;
}

static int start_redirect(struct call *call, struct stage *stage)
{
    struct guard *guard = call->session->guard;
    const struct redirect redirect = {stage->file.memory,
                                      &stage->old,
                                      stage->is_hook,
                                      stage->is_todo ? GIT_FILE_TODO : GIT_FILE_CONFIG,
                                      stage->publishes_early ? publish_watched : NULL,
                                      settle_watched};
    /* An editor empties the todo list to call off a rebase, and then never writes. */
    if (stage->is_todo && lseek(stage->file.memory, 0, SEEK_END) == 0 &&
        stage_publish_early(call->session, stage, &(struct buffer){0}) < 0)
        return -EACCES;
    AUTO_FD int writer = -1;
    int error = redirect_start(call, &redirect, &stage->reader, &writer);
    if (error < 0)
        return error;
    int result = redirect_duplicate(call, writer);
    GUARD_LOCKED(guard);
    stage->is_duplicated = true;
    stage->is_void = result < 0;
    guard->duplicated_stages++;
    return result;
}

static void set_watched(struct session *session)
{
    LOCKED(&watched_lock);
    watched = session;
}

long guard_dup(struct call *call)
{
    struct stat status;
    if (!names_a_stage(call, &status))
        return CALL_CONTINUE;
    set_watched(call->session);
    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    struct stage *stage = find_stage(call->session->guard, &status);
    if (!stage || stage->is_void)
        return -EACCES;
    if (stage->may_redirect && !stage->is_duplicated)
        return start_redirect(call, stage);
    stage->is_void = true;
    /* When its dup fails, touch sets the times by path, and succeeds if the file is there. */
    if (stage->is_touch) {
        (void)stage_publish(call, stage);
        return -EACCES;
    }
    if (git_hook_has_lfs_name(path_last_name(stage->file.path)))
        return change_refuse_publication(call->session, &stage->file, BUILTIN(GIT_HOOKS), NULL);
    return change_refuse_publication(call->session, &stage->file, BUILTIN(GIT_STAGED_FILE),
                                     "a shell cannot redirect to it; use cp or tee");
}

void staging_free(struct session *session)
{
    struct staging *staging = session->guard->staging;
    if (!staging)
        return;
    set_watched(NULL);
    for (size_t i = 0; i < STAGING_MAX_FILES; i++) {
        struct stage *stage = &staging->stages[i];
        if (!stage->file.path)
            continue;
        stage_publish_rest(session, stage);
        stage_release(stage);
    }
    close(staging->filler);
    free(staging);
}
