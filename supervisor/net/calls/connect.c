/* connect, done by the supervisor on the caller's own socket. */
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/state.h"

#include <netinet/tcp.h>

struct attempt {
    int fd;
    const struct address *address;
};

static long try_connect(void *argument)
{
    const struct attempt *attempt = argument;
    return errno_of(connect(attempt->fd, &attempt->address->any, attempt->address->length));
}

/* The socket has connected or listened before, and its copy is gone. Programs poll this way. */
static int answer_without_copy(struct call *call, const struct sock *sock)
{
    if (sock->kind == SOCK_KIND_UNIX_STREAM || sock->kind == SOCK_KIND_UNIX_PACKET)
        return -EISCONN;
    if (sock->kind != SOCK_KIND_TCP)
        return copies_refuse_missing(call);

    int state = holders_tcp_state(sock->domain, sock->inode);
    if (state == TCP_CLOSE)
        return -ECONNREFUSED;
    return state == TCP_SYN_SENT ? -EALREADY : -EISCONN;
}

static int connect_datagram(const struct sock *sock, struct attempt *attempt)
{
    bool stays_narrow = sock->kind == SOCK_KIND_UDP &&
                        attempt->address->any.sa_family == AF_UNSPEC && local_is_narrowed(sock);
    int error = (int)try_connect(attempt);
    return error == 0 && stays_narrow ? local_narrow(sock) : error;
}

static long connect_stream(struct call *call, struct sock *sock, const struct route *route)
{
    /* Another thread can make the socket blocking at any time, so every stream gets a way out. */
    struct attempt attempt = {sock->fd, &route->address};
    bool is_relayed = route->detour.hops.count > 0;
    long result = is_relayed ? relayed_connect(call, sock, route)
                             : sock_block(call, sock, SO_SNDTIMEO, try_connect, &attempt);
    if (!is_relayed && (result == 0 || result == -EINPROGRESS))
        relayed_forget(call->session->net->relayed, sock);

    /*
     * A local port refuses at once. Asking again brings that error out now, while there is still a
     * copy to keep: programs wait for their server by retrying on one socket.
     */
    if (result == -EINPROGRESS && call->session->net->copies && sock_tcp_state(sock) == TCP_CLOSE)
        result = sock_block(call, sock, SO_SNDTIMEO, try_connect, &attempt);
    return result;
}

long net_connect(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct address asked;
    int error;
    if ((error = sock_take(call, &sock)) < 0 ||
        (error = sock_read_address(call, call->args[1], (int)call->args[2], &asked)) < 0 ||
        (error = call_confirm(call)) < 0)
        return error;
    if (sock.fd < 0)
        return answer_without_copy(call, &sock);

    bool is_stream = sock.kind == SOCK_KIND_TCP || sock.kind == SOCK_KIND_UNIX_STREAM ||
                     sock.kind == SOCK_KIND_UNIX_PACKET;
    AUTO_ROUTE struct route route = ROUTE_NONE;
    error = route_find(call, &sock, is_stream ? USE_STREAM : USE_DATAGRAM_CONNECT, &asked, &route);
    if (error < 0)
        return error;

    long result = is_stream ? connect_stream(call, &sock, &route)
                            : connect_datagram(&sock, &(struct attempt){sock.fd, &route.address});
    bool is_under_way = result == 0 || result == -EINPROGRESS;
    if (is_stream && is_under_way && route.address.any.sa_family != AF_UNSPEC)
        copies_drop(call->session->net->copies, sock.inode);
    return route_record_connect(call, &route, result);
}
