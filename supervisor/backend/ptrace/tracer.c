/*
 * The tracing thread's events. Each is fetched and acted on under the lock, before the next. So a
 * thread's id is not reused while a handler can still confirm its call. Nor is a request applied to
 * a thread that took over the id by exec: the kernel refuses all until that exec is waited for.
 */
#include "arch/abi.h"
#include "supervisor/backend/ptrace/internal.h"
#include "supervisor/core/status.h"

#include <sys/eventfd.h>
#include <sys/wait.h>

enum {
    SIGNAL_BITS = 8, /* of a stop's status; the event is above them */
    SENT_BY_SECCOMP = 1,
};

int tracer_new(struct command *command, struct tracer **tracer)
{
    AUTO_FD int requests_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (requests_fd < 0)
        return last_error();
    AUTO_FREE struct tracer *made = NEW(struct tracer);
    *made = (struct tracer){
        .session = command->session,
        .command = command,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .requests = STAILQ_HEAD_INITIALIZER(made->requests),
        .calls = STAILQ_HEAD_INITIALIZER(made->calls),
        .pool = {handlers_work, made, DISPATCH_MAX_WORKERS, .wanted = PTHREAD_COND_INITIALIZER},
        .channel_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int error = install_open_channel(made);
    if (error < 0)
        return error;
    made->requests_fd = take_fd(&requests_fd);
    *tracer = TAKE(made);
    return 0;
}

int tracer_attach(struct tracer *tracer)
{
    long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                   PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                   PTRACE_O_TRACEEXEC;
    return errno_of(ptrace(PTRACE_SEIZE, tracer->command->pid, 0L, options));
}

int tracer_fd(const struct tracer *tracer)
{
    return tracer->requests_fd;
}

void tracer_serve(struct tracer *tracer)
{
    eventfd_read(tracer->requests_fd, &(eventfd_t){0});
    LOCKED(&tracer->lock);
    for (struct stopped_call *stopped; (stopped = STAILQ_FIRST(&tracer->requests));) {
        STAILQ_REMOVE_HEAD(&tracer->requests, link);
        stopped->is_queued = false;
        if (stopped->is_over)
            stopped_free_if_done(stopped);
        else
            stopped_advance(tracer, stopped);
    }
}

/* The run can forge this signal, and then gets a bind that is judged like any other. */
static void pass_signal(struct tracer *tracer, pid_t tid, int signal)
{
    siginfo_t info;
    if (signal == SIGSYS && ptrace(PTRACE_GETSIGINFO, tid, 0L, &info) == 0 &&
        info.si_code == SENT_BY_SECCOMP && info.si_errno == FILTER_SIGNAL_MARK &&
        info.si_syscall == __NR_bind)
        stopped_begin(tracer, tid, &info);
    else
        ptrace(PTRACE_CONT, tid, 0L, (long)signals_route(tracer, tid, signal));
}

/* A parent that traces gets no job-control reports from the kernel, so one is made in `info`. */
static void note_command(struct tracer *tracer, bool is_stopped, int signal, siginfo_t *info)
{
    if (tracer->command_is_stopped == is_stopped)
        return;
    tracer->command_is_stopped = is_stopped;
    info->si_pid = tracer->command->pid;
    info->si_code = is_stopped ? CLD_STOPPED : CLD_CONTINUED;
    info->si_status = signal;
}

/* SIGTRAP here means that the thread is new, has been continued, or has no group stop pending. */
static void pass_group_stop(struct tracer *tracer, pid_t tid, int signal, siginfo_t *info)
{
    const pid_t *stopped_in = map_find(&tracer->group_stopped, &tid, sizeof(tid));
    if (signal == SIGTRAP) {
        if (stopped_in && *stopped_in == tracer->command->pid)
            note_command(tracer, false, SIGCONT, info);
        map_remove(&tracer->group_stopped, &tid, sizeof(tid));
        ptrace(PTRACE_CONT, tid, 0L, 0L);
        return;
    }

    struct process_status status = {.pid = tid};
    (void)status_read(tracer->session->host->proc_fd, tid, &status);
    *(pid_t *)map_insert(&tracer->group_stopped, &tid, sizeof(tid), sizeof(pid_t)) = status.pid;
    if (status.pid == tracer->command->pid)
        note_command(tracer, true, signal, info);
    ptrace(PTRACE_LISTEN, tid, 0L, 0L);
}

static void forget(struct tracer *tracer, pid_t tid)
{
    struct stopped_call *stopped = stopped_find(tracer, tid);
    if (stopped)
        stopped_end(tracer, stopped);
    map_remove(&tracer->moved, &tid, sizeof(tid));
    map_remove(&tracer->fds_given, &tid, sizeof(tid));
    map_remove(&tracer->group_stopped, &tid, sizeof(tid));
}

bool tracer_next(struct tracer *tracer, siginfo_t *info)
{
    LOCKED(&tracer->lock);
    /* WCONTINUED would consume reports that are meant for a tracee's own parent. */
    *info = (siginfo_t){0};
    if (waitid(P_ALL, 0, info, WEXITED | WNOHANG | __WALL) < 0 || info->si_pid == 0)
        return false;
    pid_t tid = info->si_pid;
    if (info->si_code != CLD_TRAPPED) {
        forget(tracer, tid);
        return true;
    }

    int event = info->si_status >> SIGNAL_BITS;
    int signal = info->si_status & ((1 << SIGNAL_BITS) - 1);
    info->si_pid = 0;
    /* When another thread execs and takes the leader's id, the leader's end is not reported. */
    if (event == PTRACE_EVENT_EXEC)
        forget(tracer, tid);
    tracer->command_has_started |= event == PTRACE_EVENT_EXEC;

    struct stopped_call *stopped = stopped_find(tracer, tid);
    if (stopped)
        stopped_handle_event(tracer, stopped, event, signal);
    else if (event == PTRACE_EVENT_SECCOMP)
        stopped_begin(tracer, tid, NULL);
    else if (event == PTRACE_EVENT_STOP)
        pass_group_stop(tracer, tid, signal, info);
    else if (event)
        ptrace(PTRACE_CONT, tid, 0L, 0L);
    else
        pass_signal(tracer, tid, signal);
    return true;
}

void tracer_stop(struct tracer *tracer)
{
    LOCKED(&tracer->lock);
    MAP_FOREACH(thread, &tracer->stopped_calls)
        stopped_end(tracer, *(struct stopped_call **)thread.value);
}
