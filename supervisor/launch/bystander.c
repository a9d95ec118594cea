/*
 * The descriptors and signals of a process of stile's that stands between the user and the command.
 */
#include "policy/base/scope.h"
#include "supervisor/launch/launch.h"

#include <fcntl.h>
#include <sys/signalfd.h>

int launch_reserve_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    return errno_of(fd < 0 ? fd : close(fd));
}

void launch_let_go_of_descriptors(const struct command_options *options)
{
    AUTO_FD int nothing = open("/", O_PATH | O_CLOEXEC);
    dup3(nothing, STDIN_FILENO, O_CLOEXEC);
    dup3(nothing, STDOUT_FILENO, O_CLOEXEC);
    for (size_t i = 0; i < options->kept_fd_count; i++)
        if (options->kept_fds[i] > STDERR_FILENO)
            dup3(nothing, options->kept_fds[i], O_CLOEXEC);
}

sigset_t launch_hold_signals(struct launch *launch)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGFPE);
    sigdelset(&signals, SIGILL);
    sigprocmask(SIG_BLOCK, &signals, &launch->signal_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &launch->child_action);
    return signals;
}

bool launch_asks_to_end(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

void launch_succumb(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool is_from_terminal(const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    return info->ssi_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH ||
            number == SIGTTIN || number == SIGTTOU);
}

bool launch_read_signal(int signals, pid_t supervisor, struct launch_message *message)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGCHLD ||
        (pid_t)info.ssi_pid == supervisor || (pid_t)info.ssi_pid == getpid())
        return false;
    *message = (struct launch_message){(int)info.ssi_signo, is_from_terminal(&info)};
    return true;
}

/*
 * Stops with the same signal as the command, so that the shell sees its job stop. If the command
 * goes on meanwhile, the supervisor says so and then sends SIGCONT. That cancels a stop signal
 * which has been raised here but is still blocked.
 */
void launch_follow_stop(int number, int link)
{
    if (number == SIGCONT)
        return;
    (void)raise(number);
    if (poll(&(struct pollfd){link, POLLIN}, 1, 0) == 0)
        launch_succumb(number);
}
