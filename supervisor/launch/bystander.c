/*
 * The descriptors and signals of a process of stile's that stands between the user and the command.
 */
#include "policy/base/scope.h"
#include "supervisor/launch/launch.h"

#include <fcntl.h>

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
