#include "supervisor/net/relayed/agent_filter.h"

#include "policy/base/complain.h"
#include "supervisor/core/session.h"

#include <fcntl.h>
#include <stdatomic.h>

/* From the SSH agent protocol. A message is its length in four bytes, its type, and its fields. */
enum {
    LENGTH_SIZE = 4,
    MAX_MESSAGE = 256 << 10, /* as in OpenSSH */
    AGENT_FAILURE = 5,
    REQUEST_IDENTITIES = 11,
    IDENTITIES_ANSWER = 12,
    SIGN_REQUEST = 13,
    EXTENSION = 27,
};

struct agent_filter {
    int client, agent;
    bool is_quiet;
    unsigned char message[LENGTH_SIZE + MAX_MESSAGE];
};

/* The threads use nothing of the session's, and end with their connections or with the process. */
static atomic_uint connection_count;

/* Returns the size of the message, or 0 if no whole one came. */
static size_t receive_message(int fd, unsigned char *message)
{
    uint32_t length;
    if (recv(fd, message, LENGTH_SIZE, MSG_WAITALL) != LENGTH_SIZE)
        return 0;
    memcpy(&length, message, sizeof(length));
    length = ntohl(length);
    bool is_whole = length && length <= MAX_MESSAGE &&
                    recv(fd, message + LENGTH_SIZE, length, MSG_WAITALL) == (ssize_t)length;
    return is_whole ? LENGTH_SIZE + length : 0;
}

static bool send_message(int fd, const unsigned char *message, size_t size)
{
    return size && send(fd, message, size, MSG_NOSIGNAL) == (ssize_t)size;
}

/* With session-bind, ssh names the server, so that the agent can hold a key to certain hosts. */
static bool is_allowed(const unsigned char *body, size_t size)
{
    static const char bind[] = "\0\0\0\x18session-bind@openssh.com";
    if (body[0] == EXTENSION)
        return size >= sizeof(bind) && memcmp(body + 1, bind, sizeof(bind) - 1) == 0;
    return body[0] == REQUEST_IDENTITIES || body[0] == SIGN_REQUEST;
}

static bool answer(struct agent_filter *filter, size_t size)
{
    static const unsigned char failure[] = {0, 0, 0, 1, AGENT_FAILURE};
    static atomic_bool has_told;
    unsigned char *message = filter->message;
    if (is_allowed(message + LENGTH_SIZE, size - LENGTH_SIZE))
        return send_message(filter->agent, message, size) &&
               send_message(filter->client, message, receive_message(filter->agent, message));
    /* Clients try extensions, and do without them. */
    if (!filter->is_quiet && message[LENGTH_SIZE] != EXTENSION && !atomic_exchange(&has_told, true))
        complain("refused a request to change the ssh agent: --preset ssh-agent only lists keys "
                 "and signs; run ssh-add outside the sandbox");
    return send_message(filter->client, failure, sizeof(failure));
}

static void filter_free(struct agent_filter *filter)
{
    close(filter->client);
    close(filter->agent);
    free(filter);
    connection_count--;
}

/*
 * An earlier run may have put a link to another server where the agent's socket was. One that reads
 * lines, as gpg-agent does, would take the data in a request to sign for commands.
 */
static bool reaches_ssh_agent(struct agent_filter *filter)
{
    static const unsigned char list[] = {0, 0, 0, 1, REQUEST_IDENTITIES};
    size_t size = send_message(filter->agent, list, sizeof(list))
                      ? receive_message(filter->agent, filter->message)
                      : 0;
    unsigned char type = filter->message[LENGTH_SIZE];
    return size && (type == IDENTITIES_ANSWER || (type == AGENT_FAILURE && size == sizeof(list)));
}

static void *serve(void *argument)
{
    struct agent_filter *filter = argument;
    size_t size;
    if (reaches_ssh_agent(filter)) {
        while ((size = receive_message(filter->client, filter->message)) && answer(filter, size))
            continue;
    }
    filter_free(filter);
    return NULL;
}

/* Connects the caller's socket to a listener that serves this once, and returns the other end. */
static int connect_to_self(const struct sock *sock)
{
    AUTO_FD int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct address own = {sizeof(own.storage), .local.sun_family = AF_UNIX};
    if (listener < 0 || bind(listener, &own.any, sizeof(sa_family_t)) < 0 ||
        listen(listener, SOMAXCONN) < 0 || getsockname(listener, &own.any, &own.length) < 0 ||
        connect(sock->fd, &own.any, own.length) < 0)
        return last_error();
    /* Any process on the host can connect to an abstract name. */
    for (;;) {
        AUTO_FD int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        struct ucred peer;
        if (client < 0 ||
            getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
            return last_error();
        if (peer.pid == getpid())
            return take_fd(&client);
    }
}

long agent_filter_connect(struct call *call, struct sock *sock, const struct route *route)
{
    static atomic_bool has_told;
    if (connection_count >= AGENT_FILTER_MAX_CONNECTIONS) {
        if (!atomic_exchange(&has_told, true))
            complain("the run has met the limit of %d open connections to the ssh agent",
                     AGENT_FILTER_MAX_CONNECTIONS);
        return -ECONNREFUSED;
    }
    /* It does not block while it connects, so an agent that is stuck holds up no handler. */
    AUTO_FD int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (agent < 0 || connect(agent, &route->address.any, route->address.length) < 0 ||
        fcntl(agent, F_SETFL, 0) < 0)
        return last_error();
    int client = connect_to_self(sock);
    if (client < 0)
        return client;

    struct agent_filter *filter = NEW(struct agent_filter);
    filter->client = client;
    filter->agent = take_fd(&agent);
    filter->is_quiet = call->session->options->quiet;
    connection_count++;
    pthread_t thread;
    int error = -pthread_create(&thread, NULL, serve, filter);
    if (error < 0)
        filter_free(filter);
    return error ?: -pthread_detach(thread);
}
