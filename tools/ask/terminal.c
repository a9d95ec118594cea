#include "tools/ask/terminal.h"

#include "supervisor/launch/launch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>

bool terminal_is_controlling(int fd)
{
    return tcgetsid(fd) == getsid(0);
}

void terminal_exit_like(int status)
{
    if (WIFSIGNALED(status)) {
        (void)raise(WTERMSIG(status));
        launch_succumb(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : RUN_STATUS_FAILED);
}

void terminal_close_run_descriptors(const struct run_options *options)
{
    launch_let_go_of_descriptors(&options->command);
    for (size_t i = 0; i < options->session.channel_count; i++)
        close(options->session.channels[i].fd);
}

static int die_with(pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return last_error();
    return getppid() == parent ? 0 : -ESRCH;
}

static int replace_terminal(int terminal, const struct run_options *options)
{
    for (size_t i = 0; i <= STDERR_FILENO + options->command.kept_fd_count; i++) {
        int fd = i <= STDERR_FILENO ? (int)i : options->command.kept_fds[i - STDERR_FILENO - 1];
        if (terminal_is_controlling(fd) && dup2(terminal, fd) < 0)
            return last_error();
    }
    return 0;
}

int terminal_hand_on(pid_t parent, int terminal, struct run_options *options)
{
    int error = die_with(parent) ?: replace_terminal(terminal, options) ?: errno_of(setpgid(0, 0));
    options->command.terminal = fcntl(terminal, F_DUPFD_CLOEXEC, 0);
    return error ?: options->command.terminal < 0 ? last_error() : 0;
}

__attribute__((noreturn)) static void lead_session(pid_t job)
{
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        int number = sigwaitinfo(&all, NULL);
        int status;
        if (number == SIGCONT)
            killpg(job, number);
        else if (number > 0 && number != SIGCHLD)
            kill(job, number);
        else if (waitpid(job, &status, WNOHANG | WUNTRACED) <= 0)
            continue;
        else if (WIFSTOPPED(status))
            (void)raise(SIGSTOP);
        else
            terminal_exit_like(status);
    }
}

int terminal_start_session(pid_t parent, int terminal, const struct run_options *options)
{
    int error = die_with(parent) ?: replace_terminal(terminal, options);
    if (error < 0)
        return error;
    if (setsid() < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0)
        return last_error();
    pid_t leader = getpid();
    pid_t job = fork();
    if (job < 0)
        return last_error();
    if (job > 0) {
        setpgid(job, job);
        terminal_close_run_descriptors(options);
        lead_session(job);
    }
    if (setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0)
        return last_error();
    return die_with(leader);
}
