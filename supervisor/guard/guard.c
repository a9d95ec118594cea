#include "supervisor/guard/guard.h"

#include "policy/base/text.h"
#include "supervisor/guard/aliases.h"
#include "supervisor/guard/git.h"
#include "supervisor/guard/makers.h"
#include "supervisor/guard/names.h"
#include "supervisor/guard/publish.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/staging.h"

#include <fcntl.h>
#include <stdio.h>

struct guard *guard_new(const struct run *run)
{
    struct guard *guard = NEW(struct guard);
    guard->run = run;
    guard->policy = run->policy;
    guard->tmpdir = run->tmpdir;
    guard->gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    guard->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return guard;
}

void guard_free(struct run *run)
{
    struct guard *guard = run->guard;
    if (!guard)
        return;
    staging_free(run);
    aliases_free(guard);
    makers_free(&guard->makers);
    repositories_free(&guard->repositories);
    free(TAKE(run->guard));
}

static int judge(struct inquiry *inquiry, const struct change *change)
{
    struct guard *guard = inquiry->guard;
    if (!guard->has_started) {
        guard->has_started = true;
        aliases_start(guard);
        repositories_start(inquiry);
    }
    int error = names_check(inquiry, change);
    if (error < 0)
        return error;
    error = git_guard_check(inquiry, change);
    if (error == 0)
        names_prepare(inquiry, change);
    return error;
}

/* A change's inquiry, with what it borrows. */
struct hearing {
    struct inquiry inquiry;
    char *folder;
};

/* Keeps a refusal's words until this thread's next one, as the event may outlive the inquiry. */
static void describe_refusal(const struct inquiry *inquiry, struct event *event)
{
    static _Thread_local char subject[NAME_MAX + 32], detail[512];
    (void)snprintf(subject, sizeof(subject), "%s", buffer_text(&inquiry->subject));
    (void)snprintf(detail, sizeof(detail), "%s", buffer_text(&inquiry->detail));
    event->verdict = (struct verdict){false, inquiry->rule};
    event->subject = subject[0] ? subject : NULL;
    event->detail = detail[0] ? detail : NULL;
}

enum guard_answer guard_check(struct call *call, struct change *change)
{
    struct guard *guard = call->run->guard;
    change->guard_state = NULL;
    if (policy_switches(guard->policy)->files_disabled)
        return GUARD_ALLOW;
    struct hearing *hearing = NEW(struct hearing);
    struct inquiry *inquiry = &hearing->inquiry;
    const struct entry *near = change->to ? change->to : change->entry;
    hearing->folder = near->parent >= 0 ? view_parent(near->path) : NULL;
    inquiry->guard = guard;
    inquiry->call = call;
    inquiry->view = (struct view){.near_path = hearing->folder, .near = near->parent};
    change->guard_state = hearing;

    if (git_guard_needs_gate(change))
        pthread_rwlock_wrlock(&guard->gate);
    else
        pthread_rwlock_rdlock(&guard->gate);
    LOCKED(&guard->mutex);
    if (judge(inquiry, change) < 0) {
        describe_refusal(inquiry, &change->event);
        return GUARD_REFUSE;
    }
    if (inquiry->must_act && change->op == OP_WRITE) {
        /* The open only yields a file without a name. Publishing it is logged as the change. */
        change->event.created = false;
        change->event.facts.is_unlinked = true;
        return GUARD_ACT;
    }
    change->event.flagged |= inquiry->flagged;
    change->leaves_guard = inquiry->frees_lead;
    return inquiry->must_act ? GUARD_ACT : GUARD_ALLOW;
}

bool guard_is_routine_refusal(struct call *call, const struct change *change)
{
    struct guard *guard = call->run->guard;
    if (change->op != OP_LINK || !strstr(change->entry->path, "/objects/") ||
        strcmp(change->entry->name, change->to->name) != 0 ||
        !guard_may_write(guard, change->to->path))
        return false;
    return strcmp(path_last_name(call_exe(call)), "git") == 0;
}

/*
 * The error that removing a regular file would give, found without removing it. The kernel's rmdir
 * makes all the checks of unlink (permissions, the sticky bit, immutability) before it looks at the
 * type, except the one for a mount point.
 */
static int check_removable(struct entry *file)
{
    int error = errno_of(unlinkat(file->parent, file->name, AT_REMOVEDIR));
    if (error != -ENOTDIR)
        return error < 0 ? error : -ENOENT;
    int fd = entry_pin(file);
    if (fd < 0)
        return fd;
    return fd_same_mount(file->parent, fd) ? 0 : -EBUSY;
}

/* Puts a copy of what was judged in place, since the run may still have the original open. */
static int rename_as_copy(const struct inquiry *inquiry, const struct change *change)
{
    struct entry *source = change->entry;
    const struct entry *to = change->to;
    if (to->exists && to->status.st_dev == source->status.st_dev &&
        to->status.st_ino == source->status.st_ino)
        return 0;
    if (change->flags & ~RENAME_NOREPLACE)
        return -EINVAL;
    int error = check_removable(source);
    if (error == 0)
        error = publish_file(to->parent, to->name, &inquiry->contents, &source->status,
                             (unsigned)change->flags);
    /* The new file is in place, so the call has succeeded even if a file server keeps the old. */
    if (error == 0)
        (void)unlinkat(source->parent, source->name, 0);
    return error;
}

int guard_act(struct call *call, struct change *change)
{
    struct hearing *hearing = change->guard_state;
    LOCKED(&call->run->guard->mutex);
    return change->op == OP_RENAME ? rename_as_copy(&hearing->inquiry, change)
                                   : staging_open(&hearing->inquiry, change);
}

void guard_finish(struct call *call, struct change *change, int result)
{
    struct guard *guard = call->run->guard;
    AUTO_FREE struct hearing *hearing = TAKE(change->guard_state);
    if (!hearing)
        return;
    /* An open may fail after it has made its file, and so have completed a git directory. */
    bool may_have_made = change->op == OP_WRITE && !hearing->inquiry.rule;
    if (result >= 0 || may_have_made) {
        LOCKED(&guard->mutex);
        names_finish(&hearing->inquiry, change);
        git_guard_finish(&hearing->inquiry, change);
    }
    pthread_rwlock_unlock(&guard->gate);
    if (hearing->inquiry.cap_met)
        report_event(call, &(struct event){.op = OP_WRITE,
                                           .verdict = {false, &inquiry_cap_rule},
                                           .path = change->entry->path,
                                           .detail = hearing->inquiry.cap_met});
    inquiry_release(&hearing->inquiry);
    free(hearing->folder);
}
