/*
 * Calls that send signals. kill is always trapped, and the others where Landlock cannot confine
 * signals or a log is kept. A target that is given in a register cannot be changed after the check,
 * so the kernel may deliver the signal, and the receiver sees the true sender.
 */
#include "arch/abi.h"
#include "policy/base/scope.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/target.h"

#include <signal.h>

/* tkill, tgkill and both sigqueue calls. Each can only reach the process in its first argument. */
long signal_send(struct call *call)
{
    pid_t target = (pid_t)call->args[0];
    int error = target <= 0 ? 0 : target_check(call, target);
    return error < 0 ? error : CALL_CONTINUE;
}

static int signal_member(struct call *call, pid_t pid)
{
    bool is_broadcast = (pid_t)call->args[0] == -1;
    if (is_broadcast && pid == call_pid(call))
        return -ESRCH;
    return errno_of(kill(pid, (int)call->args[1]));
}

static int spare_member(struct call *call, pid_t pid)
{
    (void)call;
    (void)pid;
    return 0;
}

long signal_kill(struct call *call)
{
    pid_t target = (pid_t)call->args[0];
    if (target > 0 || target == INT_MIN)
        return signal_send(call);
    if (target_signals_are_scoped(call) && target < -1 && !target_group_is_own(call, -target) &&
        target_each(call, -target, spare_member) == -EPERM)
        return -EPERM;
    /* Landlock would let it reach a named session's starter, which shares the commands' domain. */
    if (target_signals_are_scoped(call) && !(target == -1 && call->session->starter))
        return CALL_CONTINUE;
    if (target < -1 && target_group_is_own(call, -target))
        return CALL_CONTINUE;
    if (target == -1)
        return target_each(call, TARGET_EVERY_GROUP, signal_member);

    /* The caller's own group is never left to the kernel: another thread could change it. */
    pid_t group = target == 0 ? getpgid(call->tid) : -target;
    return group <= 0 ? -ESRCH : target_each(call, group, signal_member);
}

long signal_send_by_fd(struct call *call)
{
    if (target_signals_are_scoped(call)) {
        /* This only spares a named session's starter an accident, so a race would not matter. */
        long named = call->session->starter ? call_fd_detail(call, (int)call->args[0], "Pid") : 0;
        return named > 0 && target_check(call, (pid_t)named) == -EPERM ? -EPERM : CALL_CONTINUE;
    }
    /*
     * Checked first, since another thread could replace the descriptor after the check, and exit.
     */
    bool owns_its_fds = call_owns_its_fds(call);
    long pid = call_fd_detail(call, (int)call->args[0], "Pid");
    if (pid <= 0)
        return pid == -ENOENT || pid == -EBADF ? -EBADF : -ESRCH;
    if ((unsigned)call->args[3] != 0)
        return -EINVAL;
    int error = target_check(call, (pid_t)pid);
    if (error < 0)
        return error;
    if (owns_its_fds)
        return CALL_CONTINUE;

    siginfo_t info;
    if (call->args[2] && (error = call_read(call, call->args[2], &info, sizeof(info))) < 0)
        return error;
    if ((error = call_confirm(call)) < 0)
        return error;
    if (call->args[2])
        return errno_of(syscall(__NR_rt_sigqueueinfo, pid, (int)call->args[1], &info));
    return errno_of(kill((pid_t)pid, (int)call->args[1]));
}

/*
 * Adds SA_RESTART to a handler for SIGCHLD. Until a trapped call is received, any handled signal
 * interrupts it, and programs do not expect EINTR from mkdir. SIGCHLD is the one signal that
 * ordinary programs get at arbitrary times. Nothing is enforced here, so it does not matter if the
 * write fails or is undone.
 */
long signal_restart_calls(struct call *call)
{
    struct arch_sigaction action;
    if (call_read(call, call->args[1], &action, sizeof(action)) < 0)
        return CALL_CONTINUE;
    if (action.flags & SA_NOCLDWAIT)
        call->command->shuns_zombies = true;
    if (action.handler > (uintptr_t)SIG_IGN && !(action.flags & SA_RESTART) &&
        call_confirm(call) == 0) {
        action.flags |= SA_RESTART;
        call_write(call, call->args[1] + offsetof(struct arch_sigaction, flags), &action.flags,
                   sizeof(action.flags));
    }
    return CALL_CONTINUE;
}
