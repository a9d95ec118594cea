#include "supervisor/launch/main_loop.h"

#include "policy/base/clock.h"
#include "supervisor/backend/ptrace/tracer.h"
#include "supervisor/core/tree.h"
#include "supervisor/launch/ending.h"
#include "supervisor/launch/server.h"
#include "supervisor/launch/stragglers.h"
#include "supervisor/limits/limits.h"
#include "supervisor/report/result.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    STILL_RUNNING = -1,
    EVENTS_IN_A_TURN = 32, /* so that busy children do not keep signals and answers waiting */
};

struct main_loop {
    const struct launch *launch;
    pid_t command;
    pid_t keeper;
    pid_t job; /* the process group that the keeper is in, and that the command starts in */
    struct tracer *tracer; /* or NULL */
    int children;          /* a signalfd for SIGCHLD */
    int status;            /* of the command */
    int64_t wait_until;    /* the end of the stragglers' present grace period */
    bool may_have_events;
    bool keeper_is_gone;
    bool is_hurried;
    bool is_orphaned; /* the process that --die-with-parent watches has ended */
    int signal;       /* that ended the command, or 0 */
    struct grace grace;
};

/*
 * Leaves the job's process group, so that the supervisor outlives a SIGKILL of the whole job and
 * goes on when the job is stopped. A terminal does not stop an orphaned group, and a parent in
 * another group of the same session would keep the job from being orphaned. So if the job is
 * orphaned, the supervisor leaves the session too.
 */
static void leave_job(const struct main_loop *loop)
{
    if (loop->job == getsid(0))
        setsid();
    else
        setpgid(0, 0);
}

/* The terminal signals a whole group, so the command has had that signal unless it left the job. */
static void deliver(const struct main_loop *loop, const struct launch_message *message)
{
    bool leads_a_group = getpgid(loop->command) == loop->command;
    if (leads_a_group && (message->is_from_terminal || message->signal == SIGCONT))
        killpg(loop->command, message->signal);
    else if (!message->is_from_terminal)
        kill(loop->command, message->signal);
}

static void tell_keeper(const struct main_loop *loop, int number)
{
    struct launch_message message = {number};
    if (number != SIGSTOP)
        (void)send(loop->launch->link, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
    if ((number == SIGSTOP || number == SIGCONT) && getppid() == loop->keeper)
        kill(loop->keeper, number);
}

bool launch_next_child_event(siginfo_t *info)
{
    if (waitid(P_ALL, 0, info, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | __WALL) < 0 ||
        info->si_pid == 0)
        return false;
    /* A child that asked to be traced by its parent would otherwise stay stopped. */
    if (info->si_code == CLD_TRAPPED) {
        ptrace(PTRACE_DETACH, info->si_pid, 0L, info->si_status == SIGTRAP ? 0L : info->si_status);
        info->si_pid = 0;
    }
    return true;
}

static void reap(struct main_loop *loop)
{
    for (int i = 0; i < EVENTS_IN_A_TURN && loop->may_have_events; i++) {
        siginfo_t info = {0};
        loop->may_have_events =
            loop->tracer ? tracer_next(loop->tracer, &info) : launch_next_child_event(&info);
        if (info.si_pid != loop->command || loop->status != STILL_RUNNING)
            continue;
        if (info.si_code == CLD_STOPPED && loop->launch->session->starter)
            kill(loop->command, SIGCONT);
        else if (info.si_code == CLD_STOPPED || info.si_code == CLD_CONTINUED)
            tell_keeper(loop, info.si_status);
        else if (info.si_code == CLD_EXITED)
            loop->status = info.si_status;
        else
            loop->status = RUN_STATUS_SIGNALLED + (loop->signal = info.si_status);
    }
}

static void hear_keeper(struct main_loop *loop)
{
    struct launch_message message;
    if (recv(loop->launch->link, &message, sizeof(message), 0) != sizeof(message)) {
        loop->keeper_is_gone = true;
        messages_restore(loop->launch->messages);
    } else if (loop->status == STILL_RUNNING && loop->launch->session->starter) {
        if (launch_asks_to_end(message.signal))
            kill(loop->command, SIGKILL);
    } else if (loop->status == STILL_RUNNING) {
        deliver(loop, &message);
        grace_hear(&loop->grace, message.signal);
    } else if (launch_asks_to_end(message.signal)) {
        loop->wait_until = 0;
        loop->is_hurried = true;
    }
}

/* Waits for something to happen, for at most `milliseconds` unless that is -1, and acts on it. */
static void take_turn(struct main_loop *loop, int milliseconds)
{
    struct pollfd events[] = {{loop->children, POLLIN},
                              {loop->launch->link, POLLIN},
                              {loop->tracer ? tracer_fd(loop->tracer) : -1, POLLIN},
                              {loop->launch->command->options->parent ?: -1, POLLIN}};
    struct signalfd_siginfo info;
    (void)poll(events, COUNT_OF(events), loop->may_have_events ? 0 : milliseconds);
    loop->is_orphaned |= events[3].revents != 0;
    if (events[2].revents)
        tracer_serve(loop->tracer);
    if (events[0].revents && read(loop->children, &info, sizeof(info)) > 0)
        loop->may_have_events = true;
    reap(loop);
    if (events[1].revents)
        hear_keeper(loop);
}

static bool must_end_now(const struct main_loop *loop)
{
    return loop->keeper_is_gone || loop->is_orphaned || grace_is_over(&loop->grace) ||
           loop->launch->session->failed;
}

/* Goes on serving the run for a while. Returns whether any process is left after that. */
static bool remain_after(struct main_loop *loop, int milliseconds)
{
    struct command *command = loop->launch->command;
    loop->wait_until = MIN(clock_ms() + milliseconds, limits_deadline(command));
    while (stragglers_remain()) {
        int left = clock_timeout(loop->wait_until);
        if (left == 0 || must_end_now(loop) || limits_have_ended_run(command))
            return true;
        take_turn(loop, grace_time_left(&loop->grace, loop->wait_until));
    }
    return false;
}

static void end_stragglers(struct main_loop *loop)
{
    const struct session *session = loop->launch->session;
    if (!remain_after(loop, session->options->name ? 0 : STRAGGLERS_FINISH_MILLISECONDS))
        return;
    AUTO_MAP struct map terminated = {0};
    AUTO_MAP struct map killed = {0};
    tree_signal(session, SIGTERM, &terminated);
    if (remain_after(loop, STRAGGLERS_TERMINATE_MILLISECONDS))
        tree_signal(session, SIGKILL, &killed);
    /* A spare leader ends by itself, but may outlive the starter for a moment. */
    if (session->starter)
        map_remove(&terminated, TREE_STARTER_NAME, strlen(TREE_STARTER_NAME));
    if (!session->options->quiet)
        stragglers_report(&terminated, &killed);
}

/* The timeout has come, and --kill-after lets every process end by itself first. */
static void warn_of_timeout(struct main_loop *loop)
{
    struct command *command = loop->launch->command;
    AUTO_MAP struct map names = {0};
    tree_signal(command->session, SIGTERM, &names);
    remain_after(loop, limits_time_left(command));
    limits_time_out(command);
}

/* Returns false if the tree must be killed before the command has ended. */
static bool await_command(struct main_loop *loop)
{
    struct command *command = loop->launch->command;
    while (loop->status == STILL_RUNNING) {
        if (grace_must_warn(&loop->grace))
            warn_of_timeout(loop);
        if (limits_are_exceeded(command) || must_end_now(loop))
            return false;
        take_turn(loop, grace_time_left(&loop->grace, limits_deadline(command)));
    }
    return true;
}

static void note_outcome(const struct main_loop *loop, bool has_ended)
{
    struct outcome *outcome = result_outcome(loop->launch->session->options->result);
    if (!outcome)
        return;
    outcome->has_ended = has_ended;
    outcome->is_orphaned = loop->is_orphaned;
    outcome->status = loop->status;
    outcome->signal = loop->signal;
}

int watch_command(const struct launch *launch, struct server *server, bool *is_hurried)
{
    struct command *command = launch->command;
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    AUTO_FD int children = signalfd(-1, &child_signal, SFD_CLOEXEC);
    if (children < 0)
        session_fail(launch->session, "cannot wait for the command: %s", strerror(errno));

    struct main_loop loop = {launch,          command->pid, getppid(),    getpgrp(),
                             command->tracer, children,     STILL_RUNNING};
    leave_job(&loop);
    loop.grace = grace_new(command->options->kill_after, limits_deadline(command));
    bool has_ended = await_command(&loop);
    note_outcome(&loop, has_ended);
    if (!has_ended) {
        tell_keeper(&loop, SIGCONT); /* it may have stopped with the command */
        *is_hurried = loop.is_orphaned || grace_is_over(&loop.grace);
        return RUN_STATUS_SIGNALLED + SIGKILL;
    }
    if (server) {
        server_close(server);
        loop.status = 0;
    }
    end_stragglers(&loop);
    *is_hurried = loop.is_hurried || launch_asks_to_end(loop.status - RUN_STATUS_SIGNALLED);
    return loop.status;
}
