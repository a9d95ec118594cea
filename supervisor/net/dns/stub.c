#include "supervisor/net/dns/stub.h"

#include "supervisor/net/decide/relay_plan.h"
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/dns/upstream.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/state.h"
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

struct port {
    struct sock sock;
    struct in6_addr server;
    struct endpoint endpoint;
};

struct connection {
    int fd;
    uint64_t serial;
    uint16_t peer_port;
    struct buffer input;
    size_t unanswered;
    bool has_ended; /* its input, that is */
};

struct stub {
    struct net *net;
    pthread_mutex_t lock; /* for starting, and for adding a port; a port never changes */
    struct port ports[STUB_MAX_PORTS];
    atomic_size_t port_count;
    int wake_fd; /* -1 until the thread runs */
    atomic_bool is_ending;
    sem_t ended;

    /* The thread's own. */
    struct upstream *upstream;
    struct lookups *lookups;
    struct connection connections[STUB_MAX_CONNECTIONS];
    uint64_t next_serial;
};

/* A query, and where its reply goes: over a connection if it has one, else to `peer`. */
struct request {
    struct stub *stub;
    struct dns_query query;
    char *name; /* the allowed name that the addresses are remembered under */
    struct connection *connection;
    uint64_t serial;
    int fd;
    struct address peer;
};

static void close_connection(struct connection *connection)
{
    scope_close(&connection->fd);
    buffer_free(&connection->input);
    *connection = (struct connection){.fd = -1};
}

/* Ends a request. A client that lets a socket buffer of replies pile up loses its connection. */
static void send_reply(struct request *request, struct buffer *reply)
{
    struct connection *connection = request->connection;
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

static void send_code(struct request *request, enum dns_code code)
{
    AUTO_BUFFER struct buffer reply = {0};
    dns_add_empty_reply(&reply, &request->query, code);
    send_reply(request, &reply);
}

static void send_made_up(struct request *request, struct actor actor)
{
    struct in6_addr ip;
    if (names_make_up(request->stub->net->names, request->name, &ip) < 0) {
        caps_record(request->stub->net->session, actor, request->name,
                    "the run can look up %d names that are asked about or go through a proxy",
                    NAMES_MAX_MADE_UP);
        send_code(request, DNS_SERVER_FAILURE);
        return;
    }
    AUTO_BUFFER struct buffer reply = {0};
    dns_add_address_reply(&reply, &request->query, &ip);
    send_reply(request, &reply);
}

static void remember_address(const struct in6_addr *ip, void *context)
{
    const struct request *request = context;
    names_remember(request->stub->net->names, request->name, ip);
}

/* c-ares does not say why it had no answer. */
static void check_descriptors(const struct request *request)
{
    AUTO_FD int spare = fcntl(request->stub->wake_fd, F_DUPFD_CLOEXEC, 0);
    if (spare < 0 && errno == EMFILE)
        caps_record(request->stub->net->session, (struct actor){0, ""}, request->name,
                    CAPS_NO_DESCRIPTORS);
}

static void relay_answer(void *context, const uint8_t *answer, size_t size)
{
    struct request *request = context;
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

static void pass_upstream(struct request *request, struct actor actor)
{
    struct stub *stub = request->stub;
    if (upstream_is_full(stub->upstream))
        caps_record(stub->net->session, actor, request->name,
                    "the run can have %d lookups in flight", UPSTREAM_MAX_PENDING);
    upstream_ask(stub->upstream, request->query.name, request->query.type, relay_answer, request);
}

/* These records lead clients to QUIC and to encrypted hellos, which the relay cannot judge. */
static bool is_withheld(const struct session *session, uint16_t type)
{
    return (type == DNS_TYPE_HTTPS || type == DNS_TYPE_SVCB) &&
           (policy_switches(session->policy)->require_host_match || session->relay->reads_requests);
}

/* Any process on the machine can reach these ports. Only the run's sockets are answered. */
static void serve(const struct request *origin, uint16_t peer_port, const void *bytes, size_t size)
{
    struct stub *stub = origin->stub;
    pid_t pid;
    AUTO_FREE char *exe = NULL;
    enum sock_kind kind = origin->connection ? SOCK_KIND_TCP : SOCK_KIND_UDP;
    if (!redirect_find_sender(stub->net, kind, peer_port, &pid, &exe))
        return;

    struct request *request = NEW(struct request);
    *request = *origin;
    int code = dns_parse_query(bytes, size, &request->query);
    if (code < 0) {
        free(request);
        return;
    }
    if (request->connection)
        request->connection->unanswered++;

    struct actor actor = {pid, exe};
    bool is_open = false;
    if (code == DNS_NO_ERROR)
        request->name = lookups_judge(stub->lookups, &actor, &request->query, &is_open);
    if (request->name && (is_open || proxy_resolves(stub->net, request->name)))
        send_made_up(request, actor);
    else if (request->name && is_withheld(stub->net->session, request->query.type))
        send_code(request, DNS_NO_ERROR);
    else if (request->name)
        pass_upstream(request, actor);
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
        struct request origin = {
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

    struct connection *oldest = stub->connections; /* a free one has serial 0 */
    for (size_t i = 1; i < STUB_MAX_CONNECTIONS; i++)
        if (stub->connections[i].serial < oldest->serial)
            oldest = &stub->connections[i];
    if (oldest->serial)
        caps_record(stub->net->session, (struct actor){0, ""}, NULL,
                    "the run can have %d TCP connections to name servers, so the oldest was closed",
                    STUB_MAX_CONNECTIONS);
    close_connection(oldest);
    *oldest = (struct connection){fd, ++stub->next_serial, port_of(&peer)};
}

static void read_connection(struct stub *stub, struct connection *connection)
{
    uint8_t bytes[DNS_MAX_QUERY_SIZE];
    ssize_t count = recv(connection->fd, bytes, sizeof(bytes), 0);
    if (count <= 0) {
        connection->has_ended = count == 0 || errno != EAGAIN;
        return;
    }

    struct buffer *input = &connection->input;
    buffer_append(input, bytes, (size_t)count);
    while (input->length >= LENGTH_SIZE) {
        size_t size = (size_t)((uint8_t)input->data[0] << 8 | (uint8_t)input->data[1]);
        connection->has_ended = size > DNS_MAX_QUERY_SIZE;
        if (connection->has_ended || input->length < LENGTH_SIZE + size)
            return;
        struct request origin = {
            .stub = stub, .connection = connection, .serial = connection->serial};
        serve(&origin, connection->peer_port, input->data + LENGTH_SIZE, size);
        buffer_drop_front(input, LENGTH_SIZE + size);
    }
}

static int next_timeout(struct stub *stub)
{
    int one = lookups_flush(stub->lookups), other = upstream_timeout(stub->upstream);
    return one < 0 || (other >= 0 && other < one) ? other : one;
}

/* Only open connections are listed, since poll refuses a list longer than RLIMIT_NOFILE. */
static void take_turn(struct stub *stub)
{
    struct pollfd fds[2 + STUB_MAX_CONNECTIONS + STUB_MAX_PORTS];
    struct connection *listed[STUB_MAX_CONNECTIONS];
    fds[0] = (struct pollfd){stub->wake_fd, POLLIN};
    fds[1] = (struct pollfd){upstream_fd(stub->upstream), POLLIN};
    size_t port_count = stub->port_count, listed_count = 0;
    struct pollfd *of_ports = fds + 2, *of_connections = of_ports + port_count;
    for (size_t i = 0; i < port_count; i++)
        of_ports[i] = (struct pollfd){stub->ports[i].sock.fd, POLLIN};
    for (size_t i = 0; i < STUB_MAX_CONNECTIONS; i++) {
        struct connection *connection = &stub->connections[i];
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
    upstream_work(stub->upstream);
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

    upstream_free(TAKE(stub->upstream));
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
    upstream_free(stub->upstream);
    free(stub);
}

static int start(struct stub *stub)
{
    int error = stub->upstream ? 0 : upstream_new(&stub->upstream);
    if (error < 0)
        return error;
    if ((stub->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return last_error();
    if ((error = thread_start(run_stub, stub)) < 0)
        scope_close(&stub->wake_fd);
    return error;
}

static int open_port(enum sock_kind kind, const struct in6_addr *server, struct port *port)
{
    int domain = ip_is_v4(server) ? AF_INET : AF_INET6;
    int type = kind == SOCK_KIND_TCP ? SOCK_STREAM : SOCK_DGRAM;
    struct endpoint endpoint = {.address = ip_loopback_like(server)};
    struct address address = address_of(&endpoint, domain);

    AUTO_SOCK struct sock sock = {socket(domain, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), kind,
                                  domain};
    if (sock.fd < 0 || bind(sock.fd, &address.any, address.length) < 0 ||
        (type == SOCK_STREAM && listen(sock.fd, SOMAXCONN) < 0))
        return last_error();
    setsockopt(sock.fd, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_SIZE}, sizeof(int));
    int error = sock_local_endpoint(&sock, &endpoint);
    if (error < 0)
        return error;
    *port = (struct port){{take_fd(&sock.fd), kind, domain}, *server, endpoint};
    return 0;
}

static struct port *find_port(struct stub *stub, enum sock_kind kind, const struct in6_addr *server)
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

    struct port *port = find_port(stub, kind, server);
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
        const struct port *port = &stub->ports[i];
        if (port->sock.kind == kind && endpoint_equal(&port->endpoint, endpoint)) {
            *endpoint = (struct endpoint){port->server, DNS_PORT};
            return true;
        }
    }
    return false;
}
