/* The process that the user started. It stays outside both Landlock domains. */
#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "supervisor/core/tree.h"
#include "supervisor/fs/ledger.h"
#include "supervisor/fs/spares.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/launch/ending.h"
#include "supervisor/launch/job_words.h"
#include "supervisor/launch/launch.h"
#include "supervisor/launch/server.h"
#include "supervisor/limits/limits.h"
#include "supervisor/process/queues.h"
#include "supervisor/relay/relay.h"
#include "supervisor/report/result.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* How long the last messages wait for standard error, once stile has been asked to end. */
    HURRIED_MILLISECONDS = 500,
};

struct keeper {
    pid_t supervisor;
    int link;
    int masking;
    int signals;
    bool is_stuck;        /* the supervisor has not ended, well past the timeout */
    bool was_interrupted; /* by ^C */
    bool was_asked_to_end;
    struct messages messages;
    struct result *result;
};

static void forward_signal(struct keeper *keeper)
{
    struct launch_message message;
    if (!launch_read_signal(keeper->signals, keeper->supervisor, &message))
        return;
    keeper->was_interrupted |= message.is_from_terminal && message.signal == SIGINT;
    keeper->was_asked_to_end |= launch_asks_to_end(message.signal);
    result_hear_signal(keeper->result, message.signal, message.is_from_terminal);
    (void)send(keeper->link, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void follow_command(struct keeper *keeper)
{
    struct launch_message message;
    if (recv(keeper->link, &message, sizeof(message), MSG_DONTWAIT) != sizeof(message)) {
        scope_close(&keeper->link);
        return;
    }
    launch_follow_stop(message.signal, keeper->link);
}

static int wait_for_supervisor(struct command *command, struct keeper *keeper)
{
    struct session *session = command->session;
    int status = 0;
    while (waitpid(keeper->supervisor, &status, keeper->link < 0 ? 0 : WNOHANG) == 0) {
        struct pollfd events[] = {{keeper->signals, POLLIN},
                                  {keeper->link, POLLIN},
                                  {session->relay->relay_end, POLLIN},
                                  {keeper->messages.reader, POLLIN},
                                  messages_output_event(&keeper->messages),
                                  {session->queue_socket, POLLIN},
                                  {keeper->masking, POLLIN},
                                  {session->ledger_socket, POLLIN}};
        int patience = limits_patience(command);
        if ((keeper->is_stuck = patience == 0))
            break;
        (void)poll(events, COUNT_OF(events), patience);
        if (events[7].revents &&
            ledger_serve(session->ledger_socket, session->state_folder) == -EPIPE)
            scope_close(&session->ledger_socket);
        if (events[6].revents && job_words_serve(session, keeper->masking) < 0)
            scope_close(&keeper->masking);
        if (events[5].revents && queues_serve(session->queue_socket) < 0)
            scope_close(&session->queue_socket);
        if (events[3].revents || events[4].revents)
            messages_pass(&keeper->messages);
        if (events[2].revents & POLLHUP)
            scope_close(&session->relay->relay_end);
        else if (events[2].revents)
            relay_start(session);
        if (events[0].revents)
            forward_signal(keeper);
        else if (events[1].revents)
            follow_command(keeper);
    }
    while (ledger_serve(session->ledger_socket, session->state_folder) == 0)
        continue;
    return status;
}

static int start_supervisor(struct launch *launch, struct keeper *keeper)
{
    int link[2];
    int queues[2];
    int ledger[2];
    int masking[2] = {-1, -1};
    const struct session_setup *setup = launch->session->options->setup;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 || messages_open(&keeper->messages) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, queues) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ledger) < 0 ||
        (setup && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, masking) < 0) ||
        result_before_fork(keeper->result) < 0 || (keeper->supervisor = fork()) < 0)
        return last_error();
    bool is_supervisor = keeper->supervisor == 0;
    result_after_fork(keeper->result, is_supervisor);
    launch->session->queue_socket = queues[is_supervisor];
    close(queues[!is_supervisor]);
    launch->session->ledger_socket = ledger[is_supervisor];
    close(ledger[!is_supervisor]);
    launch->masking = keeper->masking = masking[is_supervisor];
    scope_close(&masking[!is_supervisor]);
    if (is_supervisor) {
        close(keeper->signals);
        close(link[0]);
        scope_close(&keeper->messages.reader);
        launch->link = link[1];
        launch->messages = &keeper->messages;
        _exit(supervise(launch));
    }
    close(link[1]);
    if (setup) {
        close(setup->listener);
        close(setup->starter);
    }
    limits_keep_private(launch->command);
    scope_close(&launch->session->relay->supervisor_end);
    keeper->link = link[0];
    return 0;
}

/* Tidies up after the supervisor, however it ended. Returns the status of the run. */
static int conclude(struct command *command, const struct keeper *keeper, int status,
                    bool has_other_children)
{
    struct session *session = command->session;
    relay_finish(session);
    result_collect(keeper->result);
    if (keeper->is_stuck) {
        status = limits_take_over(command, keeper->supervisor, has_other_children);
        ending_note_usage(command, result_outcome(keeper->result));
        return status;
    }
    if (WIFSIGNALED(status) || !has_other_children)
        tree_end(session->host->proc_fd, has_other_children);
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    complain("the supervisor was ended by a signal (%s), so the run was ended too",
             strsignal(WTERMSIG(status)));
    throwaway_remove(session->policy);
    spares_sweep(session->state_folder);
    tmpdir_remove(session->tmpdir);
    return RUN_STATUS_FAILED;
}

/* Waits for a reader of standard error, unless stile has been asked to end or has timed out. */
static void print_last_messages(const struct command *command, struct keeper *keeper)
{
    struct messages *messages = &keeper->messages;
    for (messages_pass(messages); messages->pending.length; messages_pass(messages)) {
        struct pollfd events[] = {{keeper->signals, POLLIN}, messages_output_event(messages)};
        int patience = keeper->was_asked_to_end ? HURRIED_MILLISECONDS : limits_patience(command);
        int ready = poll(events, COUNT_OF(events), patience);
        if (patience == 0 || (ready == 0 && keeper->was_asked_to_end))
            break;
        if (events[0].revents)
            forward_signal(keeper);
    }
    messages_restore(messages);
    messages_close(messages);
}

static int abandon(struct session *session)
{
    relay_finish(session);
    tmpdir_remove(session->tmpdir);
    return RUN_STATUS_FAILED;
}

int keeper_run(struct command *command, struct policy_builder *builder)
{
    struct session *session = command->session;
    struct launch launch = {session, command, .builder = builder};
    sigset_t signals = launch_hold_signals(&launch);
    /* A shell that execs stile leaves it its children, such as a process substitution's. */
    siginfo_t child;
    bool has_other_children = waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;

    if (relay_prepare(session) < 0 || limits_new(command) < 0)
        return abandon(session);
    struct keeper keeper = {.link = -1, .signals = signalfd(-1, &signals, SFD_CLOEXEC)};
    keeper.result = session->options->result;
    int error = keeper.signals < 0 ? last_error() : start_supervisor(&launch, &keeper);
    if (error < 0) {
        complain("cannot start the supervisor: %s", strerror(-error));
        return abandon(session);
    }
    launch_let_go_of_descriptors(command->options);

    int status = wait_for_supervisor(command, &keeper);
    messages_pass(&keeper.messages);
    messages_divert(&keeper.messages);
    status = undo_end(session, conclude(command, &keeper, status, has_other_children));
    status = result_write(keeper.result, status);
    keeper.was_asked_to_end |= session->options->name != NULL; /* it may have no reader */
    print_last_messages(command, &keeper);
    /* A shell stops its loop or script after ^C only if its child died of that. */
    if (keeper.was_interrupted && status == RUN_STATUS_SIGNALLED + SIGINT) {
        (void)raise(SIGINT);
        launch_succumb(SIGINT);
    }
    return status;
}
