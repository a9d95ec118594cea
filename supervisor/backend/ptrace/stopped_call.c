/*
 * A thread that waits for its answer, and the steps that it is made to run meanwhile. The first
 * takes the place of its own call where it can; the others go through the instruction that made it.
 */
#include "supervisor/backend/ptrace/internal.h"

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
};

struct held *held_find(const struct tracer *tracer, pid_t tid)
{
    struct held **found = map_find(&tracer->held, &tid, sizeof(tid));
    return found ? *found : NULL;
}

void held_free_if_done(struct held *held)
{
    if (held->is_over && held->is_answered && !held->is_queued) {
        pthread_cond_destroy(&held->steps_done);
        free(held);
    }
}

void held_end(struct tracer *tracer, struct held *held)
{
    map_remove(&tracer->held, &held->call.tid, sizeof(held->call.tid));
    held->is_over = true;
    pthread_cond_signal(&held->steps_done);
    held_free_if_done(held);
}

/* A thread that cannot be steered must not go on. With ESRCH it is dying already. */
static void kill_on_error(pid_t tid, int error)
{
    if (error < 0 && error != -ESRCH)
        kill(tid, SIGKILL);
}

static int resume(enum __ptrace_request how, const struct held *held, long signal)
{
    return errno_of(ptrace(how, held->call.tid, 0L, signal));
}

static int read_call(pid_t tid, struct __ptrace_syscall_info *info)
{
    return errno_of(ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(*info), info));
}

static int describe(struct held *held, const siginfo_t *signal)
{
    struct call *call = &held->call;
    int error = arch_save_registers(call->tid, &held->saved);
    if (error < 0)
        return error;
    if (signal) {
        call->number = signal->si_syscall;
        arch_get_arguments(&held->saved, call->args);
        return 0;
    }

    struct __ptrace_syscall_info info;
    if ((error = read_call(call->tid, &info)) < 0 || info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return error < 0 ? error : -EPROTO;
    call->number = (int)info.seccomp.nr;
    memcpy(call->args, info.seccomp.args, sizeof(call->args));
    return 0;
}

void held_begin(struct tracer *tracer, pid_t tid, const siginfo_t *signal)
{
    AUTO_FREE struct held *held = NEW(struct held);
    held->call = (struct call){
        .session = tracer->session,
        .command = tracer->command,
        .tid = tid,
        .backend = &tracer_backend,
        .channel = tracer,
        .id = ++tracer->last_id,
    };
    held->phase = signal ? PHASE_PARKED : PHASE_AT_CALL;
    held->came_by_signal = signal != NULL;
    int error = describe(held, signal);
    if (error < 0) {
        kill_on_error(tid, error);
        return;
    }
    pthread_cond_init(&held->steps_done, NULL);
    *(struct held **)map_insert(&tracer->held, &tid, sizeof(tid), sizeof(struct held *)) = held;
    if (tracer->command_has_started || !probe_is_one(&held->call)) {
        handlers_add(tracer, TAKE(held));
        return;
    }
    held->answer = PROBE_ANSWER;
    held->is_answered = true;
    held_advance(tracer, TAKE(held));
}

static int skip_call(struct held *held)
{
    held->phase = PHASE_SKIPPING;
    int error = arch_set_result(held->call.tid, &held->saved, ARCH_NO_CALL, -ENOSYS);
    return error < 0 ? error : resume(PTRACE_SYSCALL, held, 0);
}

static int move_mask(enum __ptrace_request request, const struct held *held, uint64_t *mask)
{
    return errno_of(ptrace(request, held->call.tid, sizeof(*mask), mask));
}

/* No signal handler may run between steps, with registers that are not the program's. */
static int block_signals(struct held *held)
{
    if (held->has_run_steps)
        return 0;
    held->has_run_steps = true;
    int error = move_mask(PTRACE_GETSIGMASK, held, &held->mask);
    return error < 0 ? error : move_mask(PTRACE_SETSIGMASK, held, &(uint64_t){UINT64_MAX});
}

static int start_step(struct held *held)
{
    const struct step *step = held->steps;
    int error = block_signals(held);
    if (error < 0)
        return error;
    if (held->phase == PHASE_AT_CALL) {
        held->phase = PHASE_RUNNING;
        error = arch_replace_call(held->call.tid, &held->saved, step->number, step->args);
        if (error == -EOPNOTSUPP)
            return skip_call(held);
    } else {
        held->phase = PHASE_ENTERING;
        error = arch_set_next_call(held->call.tid, &held->saved, step->number, step->args);
    }
    return error < 0 ? error : resume(PTRACE_SYSCALL, held, 0);
}

static bool is_cut_short(const struct held *held)
{
    return held->answer == CALL_INTERRUPTED || held->answer == CALL_REPEAT;
}

static int set_answer(struct held *held)
{
    const struct call *call = &held->call;
    if (held->answer == CALL_CONTINUE && held->phase == PHASE_AT_CALL)
        return 0;
    if (held->answer == CALL_CONTINUE && held->came_by_signal)
        return arch_set_result(call->tid, &held->saved, ARCH_NO_CALL, -ENOSYS);
    if (held->answer != CALL_CONTINUE && !is_cut_short(held))
        return arch_set_result(call->tid, &held->saved, ARCH_NO_CALL, held->answer);

    /* The kernel no longer knows the original call, so the thread makes it again. */
    if (held->has_run_steps || held->came_by_signal)
        return arch_set_next_call(call->tid, &held->saved, call->number, call->args);
    /* The stop makes the kernel act on the result even if another thread has taken the signal. */
    held->owes_a_stop = true;
    return arch_set_result(call->tid, &held->saved, call->number,
                           held->answer == CALL_REPEAT ? CALL_REPEAT : CALL_INTERRUPTED);
}

static int let_go(struct held *held)
{
    int error = set_answer(held);
    if (error == 0 && held->has_run_steps)
        error = move_mask(PTRACE_SETSIGMASK, held, &held->mask);
    if (error == 0 && held->owes_a_stop)
        error = resume(PTRACE_INTERRUPT, held, 0);
    return error < 0 ? error : resume(PTRACE_CONT, held, 0);
}

void held_advance(struct tracer *tracer, struct held *held)
{
    pid_t tid = held->call.tid;
    if (held->phase == PHASE_AT_CALL && is_cut_short(held)) {
        kill_on_error(tid, skip_call(held));
    } else if (held->is_answered) {
        kill_on_error(tid, let_go(held));
        held_end(tracer, held);
    } else if (held->step_count) {
        kill_on_error(tid, start_step(held));
    } else {
        pthread_cond_signal(&held->steps_done);
    }
}

/* Another thread can rewrite the instruction, and the filter is not obeyed during a step. */
static bool is_the_step(const struct held *held, const struct __ptrace_syscall_info *info)
{
    return held->phase == PHASE_ENTERING && info->entry.nr == (uint64_t)held->steps->number &&
           memcmp(info->entry.args, held->steps->args, sizeof(held->steps->args)) == 0;
}

/* Returns 1 if the thread is parked now. */
static int pass_syscall_stop(struct held *held)
{
    struct __ptrace_syscall_info info;
    int error = read_call(held->call.tid, &info);
    if (error < 0)
        return error;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY && is_the_step(held, &info)) {
        held->phase = PHASE_RUNNING;
        return resume(PTRACE_SYSCALL, held, 0);
    }
    if (info.op != PTRACE_SYSCALL_INFO_EXIT || held->phase == PHASE_ENTERING)
        return -EPROTO;
    if (held->phase == PHASE_RUNNING) {
        held->steps++->result = info.exit.rval;
        held->step_count--;
    }
    held->phase = PHASE_PARKED;
    return 1;
}

void held_stopped(struct tracer *tracer, struct held *held, int event, int signal)
{
    int result = -EPROTO;
    if (event == 0 && signal == SYSCALL_STOP) {
        result = pass_syscall_stop(held);
    } else if (event == 0) {
        /* With all others blocked, this is SIGSTOP or a fatal fault. */
        result = resume(PTRACE_SYSCALL, held, signal);
    } else if (event == PTRACE_EVENT_STOP) {
        /* The handler may hold locks, so a group stop waits until the call is over. */
        held->owes_a_stop = true;
        result = resume(PTRACE_SYSCALL, held, 0);
    } else if (event == PTRACE_EVENT_SECCOMP && held->phase == PHASE_RUNNING) {
        result = resume(PTRACE_SYSCALL, held, 0);
    }
    if (result > 0)
        held_advance(tracer, held);
    else
        kill_on_error(held->call.tid, result);
}
