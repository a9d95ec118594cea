#include "supervisor/backend/dispatch.h"

#include "arch/abi.h"
#include "supervisor/ask/writes.h"
#include "supervisor/core/caller.h"
#include "supervisor/core/deferred_close.h"
#include "supervisor/filter/table.h"

enum {
    STOP_POLL_MICROSECONDS = 200,
};

static _Thread_local struct kept_caller kept_caller;

/*
 * These calls are newer than the oldest supported kernel. We could emulate them there, but a
 * program that finds one goes on to use related calls. With every flag set, the probe has no
 * effect.
 */
static bool kernel_lacks(int number)
{
    if (number != __NR_fchmodat2 && number != __NR_setxattrat && number != __NR_removexattrat)
        return false;
    return errno_of(syscall(number, -1L, -1L, -1L, -1L, -1L, -1L)) == -ENOSYS;
}

static long run_handler(struct call *call, const struct row *row)
{
    if (call->session->ending || call->session->failed)
        return -EACCES;
    if (!row || row->action != ACTION_TRAP || kernel_lacks(call->number))
        return -ENOSYS;

    if (call->session->before_call)
        call->session->before_call(call->session);
    struct caller caller;
    caller.has_status = false;
    caller.has_exe = false;
    caller.kept = &kept_caller;
    call->caller = &caller;
    long result = writes_run_handler(call, row->handler);
    call->caller = NULL;
    stats_enter(call->timing, STAGE_ANSWER);
    close_deferred();
    return result;
}

static void serve_timed(struct call *call, const struct row *row)
{
    struct stats *stats = call->session->stats;
    struct timing timing;
    stats_start(stats, &timing);
    call->timing = &timing;
    long result = run_handler(call, row);
    call->timing = NULL;
    stats_before_waking(&timing);
    call->backend->answer(call, result);
    stats_finish(row->name, &timing);
}

void dispatch_call(struct call *call)
{
    struct session *session = call->session;
    const struct row *row = table_find(call->command->filter_modes, call->number, call->args);
    session->calls_in_progress++;
    if (session->stats && row && !session->ending)
        serve_timed(call, row);
    else
        call->backend->answer(call, run_handler(call, row));
    session->calls_in_progress--;
}

void dispatch_leave(void)
{
    caller_forget(&kept_caller);
}

void dispatch_stop(struct session *session)
{
    session->ending = true;
    while (session->calls_in_progress)
        usleep(STOP_POLL_MICROSECONDS);
}
