#include "supervisor/guard/guard.h"

#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "policy/git/program.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/guard/creators.h"
#include "supervisor/guard/git.h"
#include "supervisor/guard/name_aliases.h"
#include "supervisor/guard/names.h"
#include "supervisor/guard/publish.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/rewrite.h"
#include "supervisor/guard/stage.h"
#include "supervisor/guard/staging.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    ROUND_MS = 10000,
};

struct guard *guard_new(const struct session *session)
{
    struct guard *guard = NEW(struct guard);
    guard->session = session;
    guard->tmpdir = session->tmpdir;
    guard->has_throwaway = throwaway_is_used(session->policy);
    guard->change_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    guard->table_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return guard;
}

void guard_free(struct session *session)
{
    struct guard *guard = session->guard;
    if (!guard)
        return;
    staging_free(session);
    rewrite_report(session);
    name_aliases_free(guard);
    creators_free(&guard->creators);
    repositories_free(&guard->repositories);
    free(TAKE(session->guard));
}

void guard_command_starts(struct session *session)
{
    denied_links_search_again(&session->files->denied_links);
    GUARD_LOCKED(session->guard);
    name_aliases_free(session->guard);
    session->guard->round_ends_ms = 0;
}

void guard_command_ended(struct session *session)
{
    live_policy_refresh(session);
    staging_settle(session);
    rewrite_report(session);
}

void guard_call_begins(struct session *session)
{
    if (!session->guard->duplicated_stages)
        return;
    live_policy_refresh(session);
    staging_settle(session);
}

static bool is_round_due(const struct guard *guard)
{
    return !guard->has_started ||
           (session_is_lasting(guard->session) && clock_ms() >= guard->round_ends_ms);
}

/* Within one command the aliases are only added to, so that it gains nothing by hiding a link. */
static void begin_round_if_due(struct guard_context *ctx)
{
    struct guard *guard = ctx->guard;
    if (!is_round_due(guard))
        return;
    name_aliases_search(guard);
    (guard->has_started ? repositories_look_again : repositories_start)(ctx);
    guard->has_started = true;
    guard->round++;
    guard->round_ends_ms = clock_ms() + ROUND_MS;
}

static int judge(struct guard_context *ctx, const struct change *change)
{
    begin_round_if_due(ctx);
    int error = names_check(ctx, change);
    if (error < 0)
        return error;
    error = git_guard_check(ctx, change);
    if (error < 0)
        error = rewrite_admit(ctx, change);
    if (error == 0)
        names_prepare(ctx, change);
    return error;
}

/*
 * Most changes teach the guard nothing. They pass the same checks as any other, but side by side:
 * the shared lock keeps the tables just as steady. Returns false if `judge` must decide.
 */
static bool passes_by_reading(struct guard_context *ctx, const struct change *change)
{
    if (change->publication || !git_guard_is_plain(change))
        return false;
    AUTO_UNLOCK pthread_rwlock_t *tables = RWLOCK_SHARED(&ctx->guard->table_lock);
    ctx->only_reads = true;
    if (!is_round_due(ctx->guard) && names_check(ctx, change) == 0 &&
        git_guard_check(ctx, change) == 0 && !ctx->must_act && !ctx->flagged)
        return true;
    guard_restart(ctx);
    ctx->only_reads = ctx->flagged = false;
    return false;
}

/*
 * A dry run reads the event after guard_finish has freed the context, so the texts are copied. The
 * copies last until this thread's next refusal. A publication is never part of a dry run.
 */
static enum observer_answer refuse(const struct guard_context *ctx, struct change *change)
{
    struct event *event = &change->event;
    static _Thread_local char subject[NAME_MAX + 32], detail[512];
    (void)snprintf(subject, sizeof(subject), "%s", buffer_text(&ctx->subject));
    (void)snprintf(detail, sizeof(detail), "%s", buffer_text(&ctx->detail));
    event->verdict = (struct verdict){false, ctx->rule};
    event->subject = subject[0] ? subject : NULL;
    const char *text = change->publication ? ctx->detail.data : detail;
    event->detail = detail[0] ? text : NULL;
    return OBSERVER_REFUSE;
}

enum observer_answer guard_check(struct call *call, struct change *change)
{
    struct guard *guard = call->session->guard;
    change->guard_state = NULL;
    if (policy_switches(guard_policy(guard))->files_disabled || change->admission == ADMIT_HOOK)
        return OBSERVER_ALLOW;
    struct guard_context *ctx = change->guard_state = NEW(struct guard_context);
    const struct entry *near = change->to ?: change->entry;
    ctx->guard = guard;
    ctx->call = change->publication ? NULL : call;
    ctx->view.near = near->parent;
    ctx->view.near_path = near->parent >= 0 ? tree_view_parent(near->path) : NULL;

    if (git_guard_needs_exclusive_lock(change))
        RWLOCK_EXCLUSIVE(&guard->change_lock);
    else
        RWLOCK_SHARED(&guard->change_lock);
    if (passes_by_reading(ctx, change))
        return OBSERVER_ALLOW;
    GUARD_LOCKED(guard);
    if ((change->publication ? stage_check(ctx, change) : judge(ctx, change)) < 0)
        return refuse(ctx, change);
    if (ctx->changes_nothing)
        return OBSERVER_DONE;
    if (change->publication)
        return OBSERVER_ALLOW;
    if (ctx->must_act && change->op == OP_WRITE) {
        /* A staged open only yields a file in memory. Its publication is logged as the change. */
        change->event.created = false;
        change->event.facts.is_unlinked = true;
        return OBSERVER_ACT;
    }
    change->event.flagged |= ctx->flagged;
    change->leaves_guard = ctx->leaves_guard;
    return ctx->must_act ? OBSERVER_ACT : OBSERVER_ALLOW;
}

bool guard_is_routine_refusal(const struct change *change)
{
    struct guard *guard = change->call->session->guard;
    if (change->op != OP_LINK || !strstr(change->entry->path, "/objects/") ||
        strcmp(change->entry->name, change->to->name) != 0 ||
        !guard_may_write(guard, change->to->path))
        return false;
    return git_program_is_git(call_exe(change->call));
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
static int rename_as_copy(const struct guard_context *ctx, const struct change *change)
{
    struct entry *source = change->entry;
    const struct entry *to = change->to;
    if (to->exists && identity_is(identity_of(&source->status), &to->status))
        return 0;
    if (change->flags & ~RENAME_NOREPLACE)
        return -EINVAL;
    int error = check_removable(source);
    if (error == 0)
        error = publish_file(to->parent, to->name, &ctx->contents,
                             ctx->keeps_attributes ? &to->status : &source->status,
                             (unsigned)change->flags);
    /* The new file is in place, so the rename succeeds even if the source cannot be removed. */
    if (error == 0)
        (void)unlinkat(source->parent, source->name, 0);
    return error;
}

int guard_act(const struct change *change)
{
    struct guard_context *ctx = change->guard_state;
    GUARD_LOCKED(ctx->guard);
    return change->op == OP_RENAME ? rename_as_copy(ctx, change) : staging_open(ctx, change);
}

void guard_finish(struct call *call, struct change *change, int result)
{
    AUTO_FREE struct guard_context *ctx = TAKE(change->guard_state);
    if (!ctx)
        return;
    /* Of the plain changes, only a new folder leaves anything to note. */
    bool has_news = !ctx->changes_nothing && (!ctx->only_reads || change->op == OP_MKDIR);
    /* An open may fail after it has made its file, and so have completed a git directory. */
    if (has_news &&
        (result >= 0 || (change->op == OP_WRITE && !change->publication && !ctx->rule))) {
        GUARD_LOCKED(ctx->guard);
        if (change->publication) {
            git_guard_note_name(ctx, change->entry->path, true);
        } else {
            names_finish(ctx, change);
            git_guard_finish(ctx, change);
        }
    }
    rwlock_unlock(&ctx->guard->change_lock);
    if (ctx->cap_met) {
        struct event event = {OP_WRITE, {false, BUILTIN(GUARD_CAP)}, change->entry->path};
        event.detail = ctx->cap_met;
        report_event(call, &event);
    }
    free((char *)ctx->view.near_path);
    guard_context_release(ctx);
}
