#include "supervisor/launch/watch.h"

#include "policy/base/clock.h"
#include "supervisor/backend/ptrace/tracer.h"
#include "supervisor/launch/stragglers.h"
#include "supervisor/limits/limits.h"

#include <poll.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    STILL_RUNNING = -1,
    EVENTS_IN_A_TURN = 32, /* so that busy children do not keep signals and answers waiting */
};

struct watch {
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
};

/*
 * The supervisor must outlive a SIGKILL of the whole job, and go on when the job is stopped. A
 * parent in another group of the same session keeps a group from being orphaned, and the terminal
 * stops only groups that are not: so if the job was orphaned, the supervisor leaves the session.
 */
static void leave_job(const struct watch *watch)
{
    if (watch->job == getsid(0))
        setsid();
    else
        setpgid(0, 0);
}

/* The terminal signals a whole group, and the command has had its share unless it left the job. */
static void deliver(const struct watch *watch, const struct launch_message *message)
{
    bool leads_a_group = getpgid(watch->command) == watch->command;
    if (leads_a_group && (message->is_from_terminal || message->signal == SIGCONT))
        killpg(watch->command, message->signal);
    else if (!message->is_from_terminal)
        kill(watch->command, message->signal);
}

static void tell_keeper(const struct watch *watch, int number)
{
    struct launch_message message = {number};
    if (number != SIGSTOP)
        (void)send(watch->launch->link, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
    if ((number == SIGSTOP || number == SIGCONT) && getppid() == watch->keeper)
        kill(watch->keeper, number);
}

static bool next_event(const struct watch *watch, siginfo_t *info)
{
    if (watch->tracer)
        return tracer_next(watch->tracer, info);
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

static void reap(struct watch *watch)
{
    for (int i = 0; i < EVENTS_IN_A_TURN && watch->may_have_events; i++) {
        siginfo_t info = {0};
        watch->may_have_events = next_event(watch, &info);
        if (info.si_pid != watch->command || watch->status != STILL_RUNNING)
            continue;
        if (info.si_code == CLD_STOPPED || info.si_code == CLD_CONTINUED)
            tell_keeper(watch, info.si_status);
        else
            watch->status =
                info.si_status + (info.si_code == CLD_EXITED ? 0 : RUN_STATUS_SIGNALLED);
    }
}

static void hear_keeper(struct watch *watch)
{
    struct launch_message message;
    if (recv(watch->launch->link, &message, sizeof(message), 0) != sizeof(message)) {
        watch->keeper_is_gone = true;
        messages_restore(watch->launch->messages);
    } else if (watch->status == STILL_RUNNING) {
        deliver(watch, &message);
    } else if (launch_asks_to_end(message.signal)) {
        watch->wait_until = 0;
        watch->is_hurried = true;
    }
}

/* Waits for something to happen, for at most `milliseconds` unless that is -1, and acts on it. */
static void take_turn(struct watch *watch, int milliseconds)
{
    struct pollfd events[] = {{watch->children, POLLIN},
                              {watch->launch->link, POLLIN},
                              {watch->tracer ? tracer_fd(watch->tracer) : -1, POLLIN}};
    struct signalfd_siginfo info;
    (void)poll(events, COUNT_OF(events), watch->may_have_events ? 0 : milliseconds);
    if (events[2].revents)
        tracer_serve(watch->tracer);
    if (events[0].revents && read(watch->children, &info, sizeof(info)) > 0)
        watch->may_have_events = true;
    reap(watch);
    if (events[1].revents)
        hear_keeper(watch);
}

static bool must_end_now(const struct watch *watch)
{
    return watch->keeper_is_gone || watch->launch->session->failed;
}

/* Goes on serving the run for a while. Returns whether any process is left after that. */
static bool outlasts(struct watch *watch, int milliseconds)
{
    struct command *command = watch->launch->command;
    int allowed = limits_time_left(command);
    watch->wait_until =
        clock_ms() + (allowed >= 0 && allowed < milliseconds ? allowed : milliseconds);
    while (stragglers_remain()) {
        int64_t left = watch->wait_until - clock_ms();
        if (left <= 0 || must_end_now(watch) || limits_have_ended_run(command))
            return true;
        take_turn(watch, (int)left);
    }
    return false;
}

static void end_stragglers(struct watch *watch)
{
    const struct session *session = watch->launch->session;
    if (!outlasts(watch, STRAGGLERS_FINISH_MILLISECONDS))
        return;
    struct stragglers stragglers = {0};
    stragglers_signal(&stragglers, session, SIGTERM);
    if (outlasts(watch, STRAGGLERS_TERMINATE_MILLISECONDS))
        stragglers_signal(&stragglers, session, SIGKILL);
    stragglers_report(&stragglers, session);
}

int watch_command(const struct launch *launch, bool *is_hurried)
{
    struct command *command = launch->command;
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    AUTO_FD int children = signalfd(-1, &child_signal, SFD_CLOEXEC);
    if (children < 0)
        session_fail(launch->session, "cannot wait for the command: %s", strerror(errno));

    struct watch watch = {launch,          command->pid, getppid(),    getpgrp(),
                          command->tracer, children,     STILL_RUNNING};
    leave_job(&watch);
    while (watch.status == STILL_RUNNING) {
        if (limits_are_exceeded(command))
            tell_keeper(&watch, SIGCONT); /* it may have stopped with the command */
        if (must_end_now(&watch) || limits_have_ended_run(command))
            return RUN_STATUS_SIGNALLED + SIGKILL;
        take_turn(&watch, limits_time_left(command));
    }
    end_stragglers(&watch);
    *is_hurried = watch.is_hurried || launch_asks_to_end(watch.status - RUN_STATUS_SIGNALLED);
    return watch.status;
}
