#include "supervisor/net/dns/stub.h"

#include "policy/base/span.h"
#include "policy/verdict/network.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/dns/client.h"
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/shared.h"
#include "supervisor/relay/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>

enum {
    LENGTH_SIZE = 2, /* what precedes each message over TCP */
    QUEUE_SIZE = 1 << 20,
    DATAGRAMS_PER_TURN = 64,
    SHARED_PORTS = 4, /* TCP and UDP, over IPv4 and IPv6 */
};

struct stub_port {
    struct sock sock;
    struct in6_addr server;
    struct endpoint endpoint;
};

struct stub_connection {
    int fd;
    uint64_t serial;
    uint16_t peer_port;
    struct buffer input;
    size_t unanswered;
    bool has_ended; /* the client will send no more */
};

struct stub {
    struct net *net;
    pthread_mutex_t lock; /* for starting, and for adding a port; a port never changes */
    struct stub_port ports[STUB_MAX_PORTS];
    atomic_size_t port_count;
    int wake_fd; /* -1 until the thread runs */
    atomic_bool is_ending;
    sem_t ended;

    /* Only the stub's thread uses the rest. */
    struct dns_client *client;
    struct lookups *lookups;
    struct stub_connection *connections; /* STUB_MAX_CONNECTIONS, once the thread runs */
    uint64_t next_serial;
};

/* A query, and where its reply goes: over a connection if it has one, else to `peer`. */
struct stub_request {
    struct stub *stub;
    struct dns_query query;
    char *name; /* the allowed name that the addresses are remembered under */
    struct stub_connection *connection;
    uint64_t serial;
    int fd;
    struct address peer;
};

static void close_connection(struct stub_connection *connection)
{
    scope_close(&connection->fd);
    buffer_free(&connection->input);
    *connection = (struct stub_connection){.fd = -1};
}

/* Ends a request. A client that lets a socket buffer of replies pile up loses its connection. */
static void send_reply(struct stub_request *request, struct buffer *reply)
{
    struct stub_connection *connection = request->connection;
    if (!connection) {
        sendto(request->fd, reply->data, reply->length, MSG_DONTWAIT, &request->peer.any,
               request->peer.length);
    } else if (connection->serial == request->serial) {
        uint16_t length = htons((uint16_t)reply->length);
        struct iovec parts[] = {{&length, LENGTH_SIZE}, {reply->data, reply->length}};
        struct msghdr header = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        if (sendmsg(connection->fd, &header, MSG_NOSIGNAL) !=
            (ssize_t)(LENGTH_SIZE + reply->length))
            shutdown(connection->fd, SHUT_RDWR);
        connection->unanswered--;
    }
    free(request->name);
    free(request);
}

static void send_code(struct stub_request *request, enum dns_code code)
{
    AUTO_BUFFER struct buffer reply = {0};
    dns_add_empty_reply(&reply, &request->query, code);
    send_reply(request, &reply);
}

static void send_synthetic(struct stub_request *request, struct actor actor)
{
    struct in6_addr ip;
    if (names_synthesize(request->stub->net->names, request->name, &ip) < 0) {
        caps_record(request->stub->net->session, actor, request->name,
                    "the run can look up %d names that are asked about or go through a proxy",
                    NAMES_MAX_SYNTHETIC);
        send_code(request, DNS_SERVER_FAILURE);
        return;
    }
    AUTO_BUFFER struct buffer reply = {0};
    dns_add_address_reply(&reply, &request->query, &ip);
    send_reply(request, &reply);
}

static void remember_address(const struct in6_addr *ip, void *context)
{
    const struct stub_request *request = context;
    names_remember(request->stub->net->names, request->name, ip);
}

/* c-ares does not say why it had no answer, so check whether descriptors ran out. */
static void check_descriptors(const struct stub_request *request)
{
    AUTO_FD int spare = fcntl(request->stub->wake_fd, F_DUPFD_CLOEXEC, 0);
    if (spare < 0 && errno == EMFILE)
        caps_record(request->stub->net->session, (struct actor){0, ""}, request->name,
                    CAPS_NO_DESCRIPTORS);
}

static void return_answer(void *context, const uint8_t *answer, size_t size)
{
    struct stub_request *request = context;
    size_t limit = request->connection ? DNS_MAX_MESSAGE_SIZE : request->query.datagram_limit;
    AUTO_BUFFER struct buffer reply = {0};
    if (!answer)
        check_descriptors(request);
    if (!answer || dns_add_reply(&reply, &request->query, answer, size, limit) < 0) {
        send_code(request, DNS_SERVER_FAILURE);
        return;
    }
    dns_each_address(answer, size, remember_address, request);
    send_reply(request, &reply);
}

static void forward_query(struct stub_request *request, struct actor actor)
{
    struct stub *stub = request->stub;
    if (dns_client_is_full(stub->client))
        caps_record(stub->net->session, actor, request->name,
                    "the run can have %d lookups in flight", DNS_CLIENT_MAX_PENDING);
    dns_client_ask(stub->client, request->query.name, request->query.type, return_answer, request);
}

/* These records lead clients to QUIC and to encrypted hellos, which the relay cannot judge. */
static bool is_withheld(const struct session *session, uint16_t type)
{
    return (type == DNS_TYPE_HTTPS || type == DNS_TYPE_SVCB) &&
           (policy_switches(session_policy(session))->require_host_match ||
            session->relay->reads_requests);
}

/* Whether the parent proxy will resolve a name, so that this machine need not be able to. */
static bool is_proxied(const struct proxies *proxies, const char *name)
{
    return (proxies->fault || proxies_for_port(proxies, POLICY_ANY_PORT)) &&
           !proxies_except(proxies, name, NULL, POLICY_ANY_PORT);
}

/* Any process on the machine can reach these ports. Only the run's sockets are answered. */
static void serve(const struct stub_request *origin, uint16_t peer_port, const void *bytes,
                  size_t size)
{
    struct stub *stub = origin->stub;
    pid_t pid;
    AUTO_FREE char *exe = NULL;
    enum sock_kind kind = origin->connection ? SOCK_KIND_TCP : SOCK_KIND_UDP;
    if (!redirect_find_sender(stub->net, kind, peer_port, &pid, &exe))
        return;

    struct stub_request *request = NEW(struct stub_request);
    *request = *origin;
    int code = dns_parse_query(bytes, size, &request->query);
    if (code < 0) {
        free(request);
        return;
    }
    if (request->connection)
        request->connection->unanswered++;

    live_policy_refresh(stub->net->session);
    struct actor actor = {pid, exe};
    bool will_ask = false;
    if (code == DNS_NO_ERROR)
        request->name = lookups_judge(stub->lookups, &actor, &request->query, &will_ask);
    if (request->name &&
        (will_ask || is_proxied(&stub->net->session->relay->proxies, request->name)))
        send_synthetic(request, actor);
    else if (request->name && is_withheld(stub->net->session, request->query.type))
        send_code(request, DNS_NO_ERROR);
    else if (request->name)
        forward_query(request, actor);
    else
        send_code(request, code == DNS_NO_ERROR ? DNS_NO_SUCH_NAME : (enum dns_code)code);
}

static uint16_t port_of(const struct address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

static void read_datagrams(struct stub *stub, int fd)
{
    for (int turn = 0; turn < DATAGRAMS_PER_TURN; turn++) {
        uint8_t bytes[DNS_MAX_QUERY_SIZE];
        struct stub_request origin = {
            .stub = stub, .fd = fd, .peer.length = sizeof(origin.peer.storage)};
        ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, &origin.peer.any, &origin.peer.length);
        if (size < 0)
            return;
        serve(&origin, port_of(&origin.peer), bytes, (size_t)size);
    }
}

static void accept_connection(struct stub *stub, int listener)
{
    struct address peer = {.length = sizeof(peer.storage)};
    int fd = accept4(listener, &peer.any, &peer.length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;

    struct stub_connection *oldest = stub->connections; /* a free one has serial 0 */
    for (size_t i = 1; i < STUB_MAX_CONNECTIONS; i++)
        if (stub->connections[i].serial < oldest->serial)
            oldest = &stub->connections[i];
    if (oldest->serial)
        caps_record(stub->net->session, (struct actor){0, ""}, NULL,
                    "the run can have %d TCP connections to name servers, so the oldest was closed",
                    STUB_MAX_CONNECTIONS);
    close_connection(oldest);
    *oldest = (struct stub_connection){fd, ++stub->next_serial, port_of(&peer)};
}

static void read_connection(struct stub *stub, struct stub_connection *connection)
{
    uint8_t bytes[DNS_MAX_QUERY_SIZE];
    ssize_t count = recv(connection->fd, bytes, sizeof(bytes), 0);
    if (count <= 0) {
        connection->has_ended = count == 0 || errno != EAGAIN;
        return;
    }

    struct buffer *input = &connection->input;
    buffer_append(input, bytes, (size_t)count);
    for (;;) {
        struct span rest = {input->data, input->length}, query;
        size_t size = 0;
        bool has_size = span_read_number(&rest, LENGTH_SIZE, &size);
        connection->has_ended = size > DNS_MAX_QUERY_SIZE;
        if (!has_size || connection->has_ended || !span_read(&rest, size, &query))
            return;
        struct stub_request origin = {
            .stub = stub, .connection = connection, .serial = connection->serial};
        serve(&origin, connection->peer_port, query.data, query.length);
        buffer_drop_front(input, LENGTH_SIZE + size);
    }
}

static int next_timeout(struct stub *stub)
{
    int one = lookups_flush(stub->lookups), other = dns_client_timeout(stub->client);
    return one < 0 || (other >= 0 && other < one) ? other : one;
}

/* Only open connections are listed, since poll refuses a list longer than RLIMIT_NOFILE. */
static void take_turn(struct stub *stub)
{
    struct pollfd fds[2 + STUB_MAX_CONNECTIONS + STUB_MAX_PORTS];
    struct stub_connection *listed[STUB_MAX_CONNECTIONS];
    fds[0] = (struct pollfd){stub->wake_fd, POLLIN};
    fds[1] = (struct pollfd){dns_client_fd(stub->client), POLLIN};
    size_t port_count = stub->port_count, listed_count = 0;
    struct pollfd *of_ports = fds + 2, *of_connections = of_ports + port_count;
    for (size_t i = 0; i < port_count; i++)
        of_ports[i] = (struct pollfd){stub->ports[i].sock.fd, POLLIN};
    for (size_t i = 0; i < STUB_MAX_CONNECTIONS; i++) {
        struct stub_connection *connection = &stub->connections[i];
        if (connection->has_ended && connection->unanswered == 0)
            close_connection(connection);
        if (connection->fd >= 0 && !connection->has_ended) {
            of_connections[listed_count] = (struct pollfd){connection->fd, POLLIN};
            listed[listed_count++] = connection;
        }
    }

    poll(fds, 2 + port_count + listed_count, next_timeout(stub));

    if (fds[0].revents)
        eventfd_read(stub->wake_fd, &(eventfd_t){0});
    dns_client_work(stub->client);
    for (size_t i = 0; i < listed_count; i++)
        if (of_connections[i].revents)
            read_connection(stub, listed[i]);
    for (size_t i = 0; i < port_count; i++) {
        if (of_ports[i].revents && stub->ports[i].sock.kind == SOCK_KIND_UDP)
            read_datagrams(stub, of_ports[i].fd);
        else if (of_ports[i].revents)
            accept_connection(stub, of_ports[i].fd);
    }
}

static void *run_stub(void *argument)
{
    struct stub *stub = argument;
    stub->lookups = lookups_new(stub->net->session);
    for (size_t i = 0; i < STUB_MAX_CONNECTIONS; i++)
        stub->connections[i].fd = -1;

    while (!stub->is_ending)
        take_turn(stub);

    dns_client_free(TAKE(stub->client));
    lookups_free(stub->lookups);
    for (size_t i = 0; i < STUB_MAX_CONNECTIONS; i++)
        close_connection(&stub->connections[i]);
    sem_post(&stub->ended);
    return NULL;
}

struct stub *stub_new(struct net *net)
{
    struct stub *stub = NEW(struct stub);
    stub->net = net;
    stub->wake_fd = -1;
    pthread_mutex_init(&stub->lock, NULL);
    sem_init(&stub->ended, 0, 0);
    return stub;
}

void stub_free(struct stub *stub)
{
    if (stub->wake_fd >= 0) {
        stub->is_ending = true;
        eventfd_write(stub->wake_fd, 1);
        while (sem_wait(&stub->ended) < 0)
            continue;
        close(stub->wake_fd);
    }
    for (size_t i = 0; i < stub->port_count; i++)
        sock_release(&stub->ports[i].sock);
    dns_client_free(stub->client);
    free(stub->connections);
    free(stub);
}

static int start(struct stub *stub)
{
    int error = stub->client ? 0 : dns_client_new(&stub->client);
    if (error < 0)
        return error;
    if (!stub->connections)
        stub->connections = must(calloc(STUB_MAX_CONNECTIONS, sizeof(*stub->connections)));
    if ((stub->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return last_error();
    if ((error = thread_start(run_stub, stub)) < 0)
        scope_close(&stub->wake_fd);
    return error;
}

static int open_port(enum sock_kind kind, const struct in6_addr *server, struct stub_port *port)
{
    *port = (struct stub_port){.server = *server};
    int error = sock_open_loopback(kind, server, &port->sock, &port->endpoint);
    if (error < 0)
        return error;
    setsockopt(port->sock.fd, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_SIZE}, sizeof(int));
    if (kind == SOCK_KIND_TCP && (error = errno_of(listen(port->sock.fd, SOMAXCONN))) < 0)
        sock_release(&port->sock);
    return error;
}

static struct stub_port *find_port(struct stub *stub, enum sock_kind kind,
                                   const struct in6_addr *server)
{
    for (size_t i = 0; i < stub->port_count; i++)
        if (stub->ports[i].sock.kind == kind && ip_equal(&stub->ports[i].server, server))
            return &stub->ports[i];
    return NULL;
}

int stub_endpoint_for(struct stub *stub, enum sock_kind kind, const struct in6_addr *server,
                      struct endpoint *endpoint)
{
    LOCKED(&stub->lock);
    struct in6_addr anyone = ip_wildcard_like(server);
    if (stub->port_count >= STUB_MAX_PORTS - SHARED_PORTS && !find_port(stub, kind, server))
        server = &anyone;

    struct stub_port *port = find_port(stub, kind, server);
    if (!port) {
        port = &stub->ports[stub->port_count];
        int error = stub->wake_fd < 0 ? start(stub) : 0;
        if (error < 0 || (error = open_port(kind, server, port)) < 0)
            return error;
        stub->port_count++;
        eventfd_write(stub->wake_fd, 1);
    }
    *endpoint = port->endpoint;
    return 0;
}

bool stub_server_behind(struct stub *stub, enum sock_kind kind, struct endpoint *endpoint)
{
    for (size_t i = 0; i < stub->port_count; i++) {
        const struct stub_port *port = &stub->ports[i];
        if (port->sock.kind == kind && endpoint_equal(&port->endpoint, endpoint)) {
            *endpoint = (struct endpoint){port->server, DNS_PORT};
            return true;
        }
    }
    return false;
}
