/* Undoes what tracing changes about the delivery of signals. */
#include "arch/abi.h"
#include "supervisor/backend/ptrace/internal.h"
#include "supervisor/core/status.h"

#define BIT(signal) (1ULL << ((signal)-1))

enum {
    RESTART_UNLESS_HANDLED = -514, /* the kernel's ERESTARTNOHAND */
};

/* Other signals may be aimed at one thread without saying so, or are queued and not merged. */
static const uint64_t movable = BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGUSR1) |
                                BIT(SIGUSR2) | BIT(SIGALRM) | BIT(SIGTERM) | BIT(SIGTSTP) |
                                BIT(SIGWINCH);

struct moved_signals {
    siginfo_t details[SIGWINCH + 1]; /* by number */
};

static bool restore_details(struct tracer *tracer, pid_t tid, const siginfo_t *info)
{
    struct moved_signals *moved = map_find(&tracer->moved, &tid, sizeof(tid));
    siginfo_t *details = moved ? &moved->details[info->si_signo] : NULL;
    if (!details || !details->si_signo || info->si_code != SI_TKILL ||
        info->si_pid != tracer->session->supervisor)
        return false;
    ptrace(PTRACE_SETSIGINFO, tid, 0L, details);
    details->si_signo = 0;
    return true;
}

/*
 * The kernel gives a process-wide signal to the main thread if it can, and programs such as Python
 * rely on that to end a wait. But it skips a thread in a ptrace stop. We may have resumed that
 * thread by the time we hear of the signal, so this does not check whether it is stopped.
 */
static bool move_to_main_thread(struct tracer *tracer, pid_t tid, const siginfo_t *info)
{
    int proc_fd = tracer->session->host->proc_fd;
    struct process_status own;
    struct process_status leader;
    if ((info->si_code != SI_USER && info->si_code != SI_KERNEL) ||
        status_read(proc_fd, tid, &own) < 0 || own.pid == tid ||
        status_read(proc_fd, own.pid, &leader) < 0 || leader.state == 'Z' ||
        !(leader.caught & ~leader.blocked & BIT(info->si_signo)) ||
        tgkill(own.pid, own.pid, info->si_signo) < 0)
        return false;
    struct moved_signals *moved =
        map_insert(&tracer->moved, &own.pid, sizeof(own.pid), sizeof(*moved));
    moved->details[info->si_signo] = *info;
    return true;
}

/* A wait with a timeout is left alone: it would start over, and end late. */
static bool waits_for_ever(int number, const uint64_t args[static 6])
{
    if (number == __NR_epoll_wait || number == __NR_epoll_pwait)
        return (int)args[3] < 0;
    if (number == __NR_epoll_pwait2 || number == __NR_semtimedop)
        return args[3] == 0;
    return number == __NR_semop || (number == __NR_rt_sigtimedwait && args[2] == 0);
}

/* A traced thread is woken even by a signal that it ignores, and some waits then give EINTR. */
static void resume_wait(const struct tracer *tracer, pid_t tid, int signal, bool is_withheld)
{
    struct user_regs_struct saved;
    int number =
        arch_save_registers(tid, &saved) < 0 ? ARCH_NO_CALL : arch_interrupted_call(&saved);
    if (number == ARCH_NO_CALL)
        return;
    uint64_t args[6];
    arch_get_arguments(&saved, args);
    struct process_status status;
    if (waits_for_ever(number, args) &&
        (is_withheld || (status_read(tracer->session->host->proc_fd, tid, &status) == 0 &&
                         (status.ignored & BIT(signal)))))
        arch_set_result(tid, &saved, number, RESTART_UNLESS_HANDLED);
}

static bool hand_back(struct tracer *tracer, pid_t tid, int signal)
{
    siginfo_t info;
    return (movable & BIT(signal)) && ptrace(PTRACE_GETSIGINFO, tid, 0L, &info) == 0 &&
           info.si_signo == signal && !restore_details(tracer, tid, &info) &&
           move_to_main_thread(tracer, tid, &info);
}

int signals_route(struct tracer *tracer, pid_t tid, int signal)
{
    bool is_withheld = hand_back(tracer, tid, signal);
    resume_wait(tracer, tid, signal, is_withheld);
    return is_withheld ? 0 : signal;
}
