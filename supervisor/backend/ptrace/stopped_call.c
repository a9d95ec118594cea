/*
 * A thread that is stopped in a trapped call, and the steps (injected system calls) that it is made
 * to run meanwhile. Where it can, the first step replaces the thread's own call. For the others,
 * the thread is rewound to the instruction that made that call.
 */
#include "supervisor/backend/ptrace/internal.h"

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
};

struct stopped_call *stopped_find(const struct tracer *tracer, pid_t tid)
{
    struct stopped_call **found = map_find(&tracer->stopped_calls, &tid, sizeof(tid));
    return found ? *found : NULL;
}

void stopped_free_if_done(struct stopped_call *stopped)
{
    if (stopped->is_over && stopped->is_answered && !stopped->is_queued) {
        pthread_cond_destroy(&stopped->steps_done);
        free(stopped);
    }
}

void stopped_end(struct tracer *tracer, struct stopped_call *stopped)
{
    map_remove(&tracer->stopped_calls, &stopped->call.tid, sizeof(stopped->call.tid));
    stopped->is_over = true;
    pthread_cond_signal(&stopped->steps_done);
    stopped_free_if_done(stopped);
}

/* A thread that ptrace fails to control must not run on. With ESRCH it is dying already. */
static void kill_on_error(pid_t tid, int error)
{
    if (error < 0 && error != -ESRCH)
        kill(tid, SIGKILL);
}

static int resume(enum __ptrace_request how, const struct stopped_call *stopped, long signal)
{
    return errno_of(ptrace(how, stopped->call.tid, 0L, signal));
}

static int read_call(pid_t tid, struct __ptrace_syscall_info *info)
{
    return errno_of(ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(*info), info));
}

static int describe(struct stopped_call *stopped, const siginfo_t *signal)
{
    struct call *call = &stopped->call;
    int error = arch_save_registers(call->tid, &stopped->saved);
    if (error < 0)
        return error;
    if (signal) {
        call->number = signal->si_syscall;
        arch_get_arguments(&stopped->saved, call->args);
        return 0;
    }

    struct __ptrace_syscall_info info;
    if ((error = read_call(call->tid, &info)) < 0 || info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return error < 0 ? error : -EPROTO;
    call->number = (int)info.seccomp.nr;
    memcpy(call->args, info.seccomp.args, sizeof(call->args));
    return 0;
}

void stopped_begin(struct tracer *tracer, pid_t tid, const siginfo_t *signal)
{
    AUTO_FREE struct stopped_call *stopped = NEW(struct stopped_call);
    stopped->call = (struct call){
        .session = tracer->session,
        .command = tracer->command,
        .tid = tid,
        .backend = &tracer_backend,
        .channel = tracer,
        .id = ++tracer->last_id,
    };
    stopped->phase = signal ? PHASE_OUTSIDE : PHASE_AT_CALL;
    stopped->came_by_signal = signal != NULL;
    int error = describe(stopped, signal);
    if (error < 0) {
        kill_on_error(tid, error);
        return;
    }
    pthread_cond_init(&stopped->steps_done, NULL);
    *(struct stopped_call **)map_insert(&tracer->stopped_calls, &tid, sizeof(tid),
                                        sizeof(struct stopped_call *)) = stopped;
    if (tracer->command_has_started || !probe_is_one(&stopped->call)) {
        handlers_add(tracer, TAKE(stopped));
        return;
    }
    stopped->answer = PROBE_ANSWER;
    stopped->is_answered = true;
    stopped_advance(tracer, TAKE(stopped));
}

static int skip_call(struct stopped_call *stopped)
{
    stopped->phase = PHASE_SKIPPING;
    int error = arch_set_result(stopped->call.tid, &stopped->saved, ARCH_NO_CALL, -ENOSYS);
    return error < 0 ? error : resume(PTRACE_SYSCALL, stopped, 0);
}

static int move_mask(enum __ptrace_request request, const struct stopped_call *stopped,
                     uint64_t *mask)
{
    return errno_of(ptrace(request, stopped->call.tid, sizeof(*mask), mask));
}

/* No signal handler may run between steps, with registers that are not the program's. */
static int block_signals(struct stopped_call *stopped)
{
    if (stopped->has_run_steps)
        return 0;
    stopped->has_run_steps = true;
    int error = move_mask(PTRACE_GETSIGMASK, stopped, &stopped->mask);
    return error < 0 ? error : move_mask(PTRACE_SETSIGMASK, stopped, &(uint64_t){UINT64_MAX});
}

static int start_step(struct stopped_call *stopped)
{
    const struct step *step = stopped->steps;
    int error = block_signals(stopped);
    if (error < 0)
        return error;
    if (stopped->phase == PHASE_AT_CALL) {
        stopped->phase = PHASE_RUNNING;
        error = arch_replace_call(stopped->call.tid, &stopped->saved, step->number, step->args);
        if (error == -EOPNOTSUPP)
            return skip_call(stopped);
    } else {
        stopped->phase = PHASE_ENTERING;
        error = arch_set_next_call(stopped->call.tid, &stopped->saved, step->number, step->args);
    }
    return error < 0 ? error : resume(PTRACE_SYSCALL, stopped, 0);
}

static bool is_cut_short(const struct stopped_call *stopped)
{
    return stopped->answer == CALL_INTERRUPTED || stopped->answer == CALL_REPEAT;
}

static int set_answer(struct stopped_call *stopped)
{
    const struct call *call = &stopped->call;
    if (stopped->answer == CALL_CONTINUE && stopped->phase == PHASE_AT_CALL)
        return 0;
    if (stopped->answer == CALL_CONTINUE && stopped->came_by_signal)
        return arch_set_result(call->tid, &stopped->saved, ARCH_NO_CALL, -ENOSYS);
    if (stopped->answer != CALL_CONTINUE && !is_cut_short(stopped))
        return arch_set_result(call->tid, &stopped->saved, ARCH_NO_CALL, stopped->answer);

    /* The kernel no longer knows the original call, so the thread makes it again. */
    if (stopped->has_run_steps || stopped->came_by_signal)
        return arch_set_next_call(call->tid, &stopped->saved, call->number, call->args);
    /* An extra stop makes the kernel restart the call even if another thread took the signal. */
    stopped->owes_a_stop = true;
    return arch_set_result(call->tid, &stopped->saved, call->number,
                           stopped->answer == CALL_REPEAT ? CALL_REPEAT : CALL_INTERRUPTED);
}

static int resume_with_answer(struct stopped_call *stopped)
{
    int error = set_answer(stopped);
    if (error == 0 && stopped->has_run_steps)
        error = move_mask(PTRACE_SETSIGMASK, stopped, &stopped->mask);
    if (error == 0 && stopped->owes_a_stop)
        error = resume(PTRACE_INTERRUPT, stopped, 0);
    return error < 0 ? error : resume(PTRACE_CONT, stopped, 0);
}

void stopped_advance(struct tracer *tracer, struct stopped_call *stopped)
{
    pid_t tid = stopped->call.tid;
    if (stopped->phase == PHASE_AT_CALL && is_cut_short(stopped)) {
        kill_on_error(tid, skip_call(stopped));
    } else if (stopped->is_answered) {
        kill_on_error(tid, resume_with_answer(stopped));
        stopped_end(tracer, stopped);
    } else if (stopped->step_count) {
        kill_on_error(tid, start_step(stopped));
    } else {
        pthread_cond_signal(&stopped->steps_done);
    }
}

/* Steps bypass the filter, so check that no other thread has swapped in a different call. */
static bool is_the_step(const struct stopped_call *stopped,
                        const struct __ptrace_syscall_info *info)
{
    return stopped->phase == PHASE_ENTERING && info->entry.nr == (uint64_t)stopped->steps->number &&
           memcmp(info->entry.args, stopped->steps->args, sizeof(stopped->steps->args)) == 0;
}

/* Returns 1 if the thread has now left its call, and stays stopped. */
static int pass_syscall_stop(struct stopped_call *stopped)
{
    struct __ptrace_syscall_info info;
    int error = read_call(stopped->call.tid, &info);
    if (error < 0)
        return error;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY && is_the_step(stopped, &info)) {
        stopped->phase = PHASE_RUNNING;
        return resume(PTRACE_SYSCALL, stopped, 0);
    }
    if (info.op != PTRACE_SYSCALL_INFO_EXIT || stopped->phase == PHASE_ENTERING)
        return -EPROTO;
    if (stopped->phase == PHASE_RUNNING) {
        stopped->steps++->result = info.exit.rval;
        stopped->step_count--;
    }
    stopped->phase = PHASE_OUTSIDE;
    return 1;
}

void stopped_handle_event(struct tracer *tracer, struct stopped_call *stopped, int event,
                          int signal)
{
    int result = -EPROTO;
    if (event == 0 && signal == SYSCALL_STOP) {
        result = pass_syscall_stop(stopped);
    } else if (event == 0) {
        /* Every other signal is blocked, so this is SIGSTOP or a fatal fault. */
        result = resume(PTRACE_SYSCALL, stopped, signal);
    } else if (event == PTRACE_EVENT_STOP) {
        /* The handler may hold locks, so a group stop waits until the call is over. */
        stopped->owes_a_stop = true;
        result = resume(PTRACE_SYSCALL, stopped, 0);
    } else if (event == PTRACE_EVENT_SECCOMP && stopped->phase == PHASE_RUNNING) {
        result = resume(PTRACE_SYSCALL, stopped, 0);
    }
    if (result > 0)
        stopped_advance(tracer, stopped);
    else
        kill_on_error(stopped->call.tid, result);
}
