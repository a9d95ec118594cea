#include "supervisor/launch/starter.h"

#include "policy/base/complain.h"
#include "supervisor/core/tree.h"
#include "supervisor/launch/launch.h"
#include "supervisor/launch/packet.h"
#include "supervisor/launch/stragglers.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

struct leader {
    int link;
    int children; /* a signalfd for SIGCHLD */
    int terminal; /* or -1 */
    pid_t command;
    bool stays;
    struct leader_news end;
    bool ends_background;
};

static bool is_wanted(const struct order *order, int fd)
{
    for (size_t i = 0; i < order->fd_count; i++)
        if (order->fd_numbers[i] == fd)
            return true;
    return false;
}

/* Gives the command's descriptors their numbers. One that is in the way is moved first. */
static int place_descriptors(const struct order *order, const int *fds)
{
    int sources[ORDER_MAX_FDS];
    for (size_t i = 0; i < order->fd_count; i++)
        for (sources[i] = fds[i]; is_wanted(order, sources[i]);)
            if ((sources[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, 0)) < 0)
                return last_error();
    for (size_t i = 0; i < order->fd_count; i++)
        if (dup2(sources[i], order->fd_numbers[i]) < 0)
            return last_error();
    return 0;
}

/* No process of a run can raise a hard limit, so the session's own stay as the ceiling. */
static void set_limits(const struct order *order)
{
    for (int kind = 0; kind < RLIMIT_NLIMITS; kind++) {
        struct rlimit limit = order->limits[kind];
        struct rlimit ceiling;
        if (setrlimit(kind, &limit) == 0 || getrlimit(kind, &ceiling) < 0)
            continue;
        setrlimit(kind, &(struct rlimit){MIN(limit.rlim_cur, ceiling.rlim_max), ceiling.rlim_max});
    }
    if (order->niceness != getpriority(PRIO_PROCESS, 0))
        setpriority(PRIO_PROCESS, 0, order->niceness);
}

static void set_signals(const struct order *order)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (int number = 1; number < NSIG; number++) {
        if (order->ignored_signals >> (number - 1) & 1)
            (void)signal(number, SIG_IGN);
        if (order->blocked_signals >> (number - 1) & 1)
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Returns only if the command cannot be run, with the status for that. */
static int become_command(struct leader *leader, const struct packet *packet, char **argv)
{
    const struct order *order = packet->body;
    setpgid(0, 0);
    if (leader->terminal >= 0)
        tcsetpgrp(leader->terminal, getpid());
    int folder_error = errno_of(fchdir(packet->fds[order->fd_count]));
    int error = place_descriptors(order, packet->fds) ?: folder_error;
    if (error < 0) {
        leader->end.exec_error = -error;
        complain("cannot give the command its folder and descriptors: %s", strerror(-error));
        return RUN_STATUS_FAILED;
    }
    umask(order->umask);
    set_limits(order);
    set_signals(order);
    execvp(argv[0], argv);
    leader->end.exec_error = errno;
    return launch_explain_exec(argv[0], last_error());
}

static int start_command(struct leader *leader)
{
    AUTO_PACKET struct packet packet = {0};
    int error = packet_receive(leader->link, &packet);
    if (error < 0)
        return error;
    const struct order *order = packet.body;
    leader->ends_background = order->ends_background;
    if (order->has_terminal) {
        leader->terminal = take_fd(&packet.fds[order->fd_count + 1]);
        if (ioctl(leader->terminal, TIOCSCTTY, 0) < 0)
            return last_error();
    }
    AUTO_FREE char **argv = must(calloc(order->argument_count + 1, sizeof(*argv)));
    memcpy(argv, packet.words, order->argument_count * sizeof(*argv));
    environ = packet.words + order->argument_count;
    char **words = argv + order->shown_count;
    /* With one thread, which waits, the child may use this memory freely. */
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        _exit(become_command(leader, &packet, words)); // NOLINT(clang-analyzer-unix.Vfork)
    environ = NULL;
    leader->command = pid;
    return errno_of(pid);
}

static void tell(const struct leader *leader, struct leader_news news)
{
    ssize_t written = write(leader->link, &news, sizeof(news));
    (void)written; /* if the supervisor has gone, the next read says so */
}

static void reap(struct leader *leader)
{
    struct signalfd_siginfo unused;
    if (read(leader->children, &unused, sizeof(unused)) < 0)
        return;
    for (siginfo_t info; launch_next_child_event(&info);) {
        if (info.si_pid != leader->command || leader->end.has_ended)
            continue;
        if (info.si_code == CLD_STOPPED || info.si_code == CLD_CONTINUED) {
            tell(leader, (struct leader_news){false, info.si_status});
            continue;
        }
        leader->end.has_ended = true;
        leader->end.signal = info.si_code == CLD_EXITED ? 0 : info.si_status;
        leader->end.value = info.si_status + (leader->end.signal ? RUN_STATUS_SIGNALLED : 0);
    }
}

static void hear_supervisor(struct leader *leader, struct pollfd *link)
{
    struct launch_message message;
    if (read(leader->link, &message, sizeof(message)) != sizeof(message)) {
        link->fd = -1;
        leader->stays = false;
        if (!leader->end.has_ended) {
            killpg(leader->command, SIGKILL);
            kill(leader->command, SIGKILL);
        }
    } else if (message.signal == LEADER_STAY) {
        leader->stays = true;
    } else if (leader->end.has_ended) {
        return; /* its pid may have passed to another process */
    } else if (message.is_from_terminal || message.signal == SIGCONT) {
        killpg(leader->command, message.signal);
    } else {
        kill(leader->command, message.signal);
    }
}

static void watch(struct leader *leader)
{
    struct pollfd events[] = {{leader->children, POLLIN}, {leader->link, POLLIN}};
    while (!leader->end.has_ended || (leader->stays && stragglers_remain())) {
        (void)poll(events, COUNT_OF(events), -1);
        if (events[1].revents)
            hear_supervisor(leader, &events[1]);
        if (events[0].revents)
            reap(leader);
    }
    struct rusage used = {0};
    (void)getrusage(RUSAGE_CHILDREN, &used);
    leader->end.cpu_microseconds = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                                   used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    leader->end.peak_memory = used.ru_maxrss * 1024;
}

/* As a subreaper, it is an ancestor of all that the command starts for as long as that runs. */
static int lead(int link)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    struct leader leader = {link, signalfd(-1, &child_signal, SFD_CLOEXEC), -1};
    pid_t self = getpid();
    (void)signal(SIGCHLD, SIG_DFL);
    if (leader.children < 0 || setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ||
        write(link, &self, sizeof(self)) < 0)
        return RUN_STATUS_FAILED;
    if (start_command(&leader) < 0) {
        tell(&leader, (struct leader_news){true, -1});
        return RUN_STATUS_FAILED;
    }
    watch(&leader);
    /* A leader's exit hangs up the foreground group, which may hold background processes. */
    if (leader.terminal >= 0)
        tcsetpgrp(leader.terminal, self);
    leader.end.leaves_processes = leader.ends_background && stragglers_remain();
    tell(&leader, leader.end);
    /* The supervisor finds the processes that are left through their leader. */
    for (char byte; leader.end.leaves_processes && read(link, &byte, sizeof(byte)) > 0;)
        continue;
    return 0;
}

void starter_main(void)
{
    AUTO_FD int requests = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    (void)launch_reserve_standard_descriptors();
    prctl(PR_SET_NAME, TREE_STARTER_NAME, 0, 0, 0);
    launch_hold_signals(&(struct launch){0});
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, number == SIGCHLD ? SIG_IGN : SIG_DFL);
    for (;;) {
        char byte;
        AUTO_FD int link = -1;
        if (passing_receive(requests, &byte, sizeof(byte), &link, 1) < 0)
            _exit(0);
        if (fork() == 0) {
            close(requests);
            _exit(lead(link));
        }
    }
}
