#include "tools/session/connection.h"

#include "policy/base/complain.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

void connection_close(struct connection *connection)
{
    scope_close(&connection->socket);
    packet_free(&connection->packet);
    *connection = (struct connection)CONNECTION_NONE;
}

static int complain_of_version(const struct place *place, int socket)
{
    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    complain("the session %s was started by another version of stile; end it with that version, "
             "or with 'kill %d'",
             place->name, peer.pid);
    return -EPROTONOSUPPORT;
}

static int complain_of_refusal(const struct place *place)
{
    complain("the session %s cannot be reached from inside a run or another sandbox", place->name);
    return -EACCES;
}

int connection_greet(const struct place *place, int socket, struct connection *connection)
{
    struct packet *packet = &connection->packet;
    connection_close(connection);
    connection->socket = socket;
    int error = packet_receive(socket, packet);
    if (error == -EPIPE)
        return -ECONNREFUSED;
    if (error == 0 && packet->kind == REPLY_STATUS)
        return complain_of_refusal(place);
    if (error == -EMFILE) {
        complain("cannot join the session %s: %s", place->name, strerror(-error));
        return error;
    }
    const char *body = packet_body(packet, sizeof(struct greeting) + sizeof(struct terms));
    if (error < 0 || !body || packet->word_count < TERMS_POLICY_WORDS || packet->fd_count != 1)
        return complain_of_version(place, socket);
    memcpy(&connection->greeting, body, sizeof(struct greeting));
    memcpy(&connection->terms, body + sizeof(struct greeting), sizeof(struct terms));
    connection->words = packet->words;
    connection->messages = packet->fds[0];
    return 0;
}

int connection_open(const struct place *place, struct connection *connection)
{
    int socket = place_connect(place);
    if (socket == -EACCES)
        return complain_of_refusal(place);
    if (socket < 0 && socket != -ECONNREFUSED)
        complain("cannot reach the session %s: %s", place->name, strerror(-socket));
    return socket < 0 ? socket : connection_greet(place, socket, connection);
}

void connection_print_messages(int messages, bool waits_for_end)
{
    char bytes[PIPE_BUF];
    for (ssize_t count; (count = read(messages, bytes, sizeof(bytes))) != 0;) {
        if (count > 0)
            (void)buffer_write_fd(&(struct buffer){bytes, (size_t)count}, STDERR_FILENO);
        else if (!waits_for_end || errno != EAGAIN)
            return;
        else
            (void)poll(&(struct pollfd){messages, POLLIN}, 1, -1);
    }
}

int connection_take_status(const struct packet *reply)
{
    const int *status = packet_body(reply, sizeof(*status));
    if ((reply->kind != REPLY_STATUS && reply->kind != REPLY_LAST_STATUS) || !status ||
        reply->word_count != 1)
        return -EPIPE;
    (void)buffer_write_fd(&(struct buffer){reply->words[0], strlen(reply->words[0])},
                          STDERR_FILENO);
    return *status;
}

void connection_end_session(struct connection *connection)
{
    (void)packet_send(connection->socket, &(struct packet){REQUEST_END});
    connection_print_messages(connection->messages, true);
}
