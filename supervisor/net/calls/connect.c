/* connect, done by the supervisor on the caller's own socket. */
#include "supervisor/net/calls/socket.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/relayed/agent_filter.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/peers.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/shared.h"

#include <netinet/tcp.h>

/*
 * The socket has left the cache, having connected or listened. Programs poll by connecting again.
 */
static int answer_without_duplicate(struct call *call, const struct sock *sock)
{
    if (sock->kind == SOCK_KIND_UNIX_STREAM || sock->kind == SOCK_KIND_UNIX_PACKET)
        return -EISCONN;
    if (sock->kind != SOCK_KIND_TCP)
        return socket_cache_refuse_missing(call);

    int state = port_owners_tcp_state(sock->domain, sock->inode);
    if (state == TCP_CLOSE)
        return -ECONNREFUSED;
    return state == TCP_SYN_SENT ? -EALREADY : -EISCONN;
}

/* A disconnect unties the socket from the loopback device, so it is tied again. */
static int connect_datagram(const struct sock *sock, const struct address *to)
{
    bool stays_tied =
        sock->kind == SOCK_KIND_UDP && to->any.sa_family == AF_UNSPEC && local_is_tied(sock);
    int error = errno_of(connect(sock->fd, &to->any, to->length));
    return error == 0 && stays_tied ? local_tie_to_loopback(sock) : error;
}

static long connect_unix_stream(struct call *call, struct sock *sock, const struct route *route)
{
    if (unix_needs_agent_filter(route))
        return agent_filter_connect(call, sock, route);
    struct net *net = call->session->net;
    peers_begin(net->peers, sock, call_pid(call), unix_find_listener(net, sock, route));
    long result = sock_connect(call, sock, &route->address);
    peers_finish(net->peers, sock, result == 0);
    return result;
}

static long connect_stream(struct call *call, struct sock *sock, const struct route *route)
{
    if (sock->domain == AF_UNIX)
        return connect_unix_stream(call, sock, route);
    bool is_relayed = route->plan.upstreams.count > 0;
    long result =
        is_relayed ? relayed_connect(call, sock, route) : sock_connect(call, sock, &route->address);
    if (!is_relayed && (result == 0 || result == -EINPROGRESS))
        relayed_forget(call->session->net->relayed, sock);

    /*
     * A local port refuses at once. A second connect collects that error now, so that the socket
     * stays in the cache. Programs wait for their server by retrying on one socket.
     */
    if (result == -EINPROGRESS && call->session->net->socket_cache &&
        sock_tcp_state(sock) == TCP_CLOSE)
        result = sock_connect(call, sock, &route->address);
    return result;
}

long net_connect(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct address asked;
    int error = socket_take_with_address(call, &sock, &asked);
    if (error < 0)
        return error;
    if (sock.fd < 0)
        return answer_without_duplicate(call, &sock);

    bool is_stream = sock.kind == SOCK_KIND_TCP || sock.kind == SOCK_KIND_UNIX_STREAM ||
                     sock.kind == SOCK_KIND_UNIX_PACKET;
    AUTO_ROUTE struct route route = ROUTE_NONE;
    error = route_find(call, &sock, is_stream ? USE_STREAM : USE_DATAGRAM_CONNECT, &asked, &route);
    if (error < 0)
        return error;

    long result =
        is_stream ? connect_stream(call, &sock, &route) : connect_datagram(&sock, &route.address);
    bool is_under_way = result == 0 || result == -EINPROGRESS;
    if (is_stream && is_under_way && route.address.any.sa_family != AF_UNSPEC)
        socket_cache_drop(call->session->net->socket_cache, sock.inode);
    return route_record_connect(call, &route, result);
}
