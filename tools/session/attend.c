#include "tools/session/attend.h"

#include "policy/base/complain.h"
#include "supervisor/core/arguments.h"
#include "supervisor/report/result.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum {
    STANDARD_FDS = STDERR_FILENO + 1,
};

struct attendance {
    struct connection *connection;
    const struct command_options *options;
    int signals;
    struct result *result;
    bool was_interrupted; /* by ^C */
};

int attend_check(const struct run_options *options)
{
    if (options->command.kept_fd_count <= ORDER_MAX_FDS - STANDARD_FDS)
        return 0;
    complain("a command in a session can have --keep-fd at most %d times",
             ORDER_MAX_FDS - STANDARD_FDS);
    return -E2BIG;
}

static void describe_process(struct order *order, const struct launch *before)
{
    order->umask = umask(0);
    umask(order->umask);
    order->niceness = getpriority(PRIO_PROCESS, 0);
    for (int kind = 0; kind < RLIMIT_NLIMITS; kind++)
        getrlimit(kind, &order->limits[kind]);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = before->child_action;
        uint64_t bit = UINT64_C(1) << (number - 1);
        if ((number == SIGCHLD || sigaction(number, NULL, &action) == 0) &&
            action.sa_handler == SIG_IGN)
            order->ignored_signals |= bit;
        if (sigismember(&before->signal_mask, number) == 1)
            order->blocked_signals |= bit;
    }
}

/* A standard descriptor that was closed has been filled with one that closes on exec. */
static void list_descriptors(const struct command_options *options, struct order *order, int *fds)
{
    for (size_t i = 0; i < STANDARD_FDS + options->kept_fd_count; i++) {
        int fd = i < STANDARD_FDS ? (int)i : options->kept_fds[i - STANDARD_FDS];
        if (fd >= STANDARD_FDS || fcntl(fd, F_GETFD) == 0) {
            fds[order->fd_count] = order->fd_numbers[order->fd_count] = fd;
            order->fd_count++;
        }
    }
}

/* The command line may hold a masked value, and the session's processes can read it. */
static void hide_arguments(void)
{
    struct arguments own;
    if (arguments_find(&own) == 0)
        memset(own.start, 0, own.size);
}

static int send_order(const struct connection *connection, const struct run_options *options,
                      const struct launch *before, int folder)
{
    const struct command_options *command = &options->command;
    struct order order;
    memset(&order, 0, sizeof(order));
    (void)snprintf(order.label, sizeof(order.label), "%s", command->label ?: "");
    order.ends_background = command->ends_background;
    order.quiet = options->session.quiet;
    order.undoable = options->session.undoable;
    order.undo_limit = options->session.undo_limit;
    order.timeout = command->limits[LIMIT_TIME].value;
    order.kill_after = command->kill_after;
    order.has_result = options->session.result != NULL;
    (void)snprintf(order.result_path, sizeof(order.result_path), "%s",
                   result_path(options->session.result) ?: "");
    describe_process(&order, before);

    AUTO_ARENA struct arena copies = {0};
    ARRAY(char *) words = {0};
    for (char **word = command->shown_argv; word && *word; word++)
        *ARRAY_ADD(words) = (char *)arena_string(&copies, *word);
    order.shown_count = words.count;
    for (char **word = command->argv; *word; word++)
        *ARRAY_ADD(words) = (char *)arena_string(&copies, *word);
    order.argument_count = words.count;
    for (char **entry = environ; entry && *entry; entry++)
        *ARRAY_ADD(words) = *entry;
    *ARRAY_ADD(words) = NULL;
    AUTO_FREE char **list = words.items;

    struct packet packet = {REQUEST_RUN, &order, sizeof(order), list};
    list_descriptors(command, &order, packet.fds);
    packet.fd_count = order.fd_count;
    packet.fds[packet.fd_count++] = folder;
    if ((order.has_terminal = command->terminal > 0))
        packet.fds[packet.fd_count++] = command->terminal;
    if ((order.has_channel = options->session.channel_count > 0)) {
        order.channel = options->session.channels[0];
        packet.fds[packet.fd_count++] = order.channel.fd;
    }
    if ((order.has_parent = command->parent > 0))
        packet.fds[packet.fd_count++] = command->parent;
    if (connection->greeting.has_masks)
        hide_arguments();
    return packet_send(connection->socket, &packet);
}

static void forward_signal(struct attendance *it)
{
    struct launch_message message;
    if (!launch_read_signal(it->signals, (pid_t)it->connection->greeting.supervisor, &message))
        return;
    it->was_interrupted |= message.is_from_terminal && message.signal == SIGINT;
    result_hear_signal(it->result, message.signal, message.is_from_terminal);
    (void)send(it->connection->socket, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Waits for a packet other than news of a stop or the outcome. */
static int await_reply(struct attendance *it, struct packet *reply)
{
    int socket = it->connection->socket;
    for (;;) {
        struct pollfd events[] = {{it->signals, POLLIN}, {socket, POLLIN}};
        (void)poll(events, COUNT_OF(events), -1);
        if (events[0].revents)
            forward_signal(it);
        if (!events[1].revents)
            continue;
        int error = packet_receive(socket, reply);
        if (error == 0 && reply->kind == REPLY_STOPPED)
            launch_follow_stop(*(const int *)reply->body, socket);
        else if (error == 0 && reply->kind == REPLY_OUTCOME &&
                 packet_body(reply, sizeof(struct outcome)))
            result_adopt(it->result, reply->body);
        else
            return error;
    }
}

static int conclude(const struct attendance *it, const struct packet *reply)
{
    int messages = it->connection->messages;
    connection_print_messages(messages, reply->kind == REPLY_LAST_STATUS);
    int status = connection_take_status(reply);
    if (status < 0) {
        connection_print_messages(messages, true);
        complain("the session ended before the command %s",
                 reply->kind == REPLY_TOO_LATE ? "began" : "did");
        return RUN_STATUS_FAILED;
    }
    if (status == RUN_STATUS_FAILED)
        result_add_printed(it->result, reply->words[0]);
    status = result_write(it->result, status);
    /* A shell stops its loop or script after ^C only if its child died of that. */
    if ((it->was_interrupted || it->options->terminal > 0) &&
        status == RUN_STATUS_SIGNALLED + SIGINT) {
        (void)raise(SIGINT);
        launch_succumb(SIGINT);
    }
    return status;
}

int attend(struct connection *connection, const struct run_options *options, int folder)
{
    struct launch before;
    sigset_t held = launch_hold_signals(&before);
    AUTO_FD int signals = errno_of(signalfd(-1, &held, SFD_CLOEXEC));
    AUTO_PACKET struct packet reply = {0};
    struct attendance it = {connection, &options->command, signals, options->session.result};
    int error = signals < 0 ? signals : send_order(connection, options, &before, folder);
    if (error == -EPIPE && !connection->greeting.has_masks) {
        sigaction(SIGCHLD, &before.child_action, NULL);
        sigprocmask(SIG_SETMASK, &before.signal_mask, NULL);
        return -EAGAIN;
    }
    if (error < 0) {
        complain("cannot send the command to the session: %s", strerror(-error));
        return RUN_STATUS_FAILED;
    }
    launch_let_go_of_descriptors(&options->command);
    if (await_reply(&it, &reply) < 0)
        packet_free(&reply);
    return conclude(&it, &reply);
}
