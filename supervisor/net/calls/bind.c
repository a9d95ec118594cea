/*
 * bind and listen. Without allowLocalBinding a server can be reached only over loopback. A TCP
 * socket is tied to loopback when it listens, not when it binds, because clients bind too.
 */
#include "policy/builtin/rules.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/calls/socket.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/shared.h"

#include <netinet/tcp.h>

enum {
    OWN_PORT_TRIES = 3, /* a free port can be taken between the probe and the bind */
};

/* Returns `result`, unless that was a success that could not be recorded. */
static int record(struct call *call, const struct endpoint *own, struct verdict verdict, int result)
{
    char text[INET6_ADDRSTRLEN];
    struct event event = {
        .op = OP_BIND,
        .verdict = verdict,
        .address = ip_format(&own->address, text),
        .port = own->port,
        .error = verdict.allow ? result : 0,
    };
    int error = report_event(call, &event);
    return result < 0 ? result : error;
}

/*
 * Gathers the facts for verdict_bind. A refusal is recorded, and returned as an errno. `own` is as
 * the run sees it, and `real_port` is 0 if that is yet to be chosen.
 */
static int judge(struct call *call, const struct sock *sock, const struct endpoint *own,
                 uint16_t real_port, bool serves, struct verdict *verdict)
{
    int is_proxy_port = sock->kind == SOCK_KIND_TCP ? proxy_is_at_port(call, real_port) : 0;
    if (is_proxy_port < 0)
        return is_proxy_port;
    *verdict =
        STATS_POLICY(verdict_bind(session_policy(call->session), own, serves, is_proxy_port));
    return verdict->allow ? 0 : record(call, own, *verdict, is_proxy_port ? -EADDRINUSE : -EACCES);
}

static int tie_to_loopback(struct call *call, const struct sock *sock, const struct endpoint *own,
                           struct verdict verdict)
{
    if (verdict.rule != BUILTIN(LOOPBACK_ONLY) || local_tie_to_loopback(sock) == 0)
        return 0;
    return record(call, own, (struct verdict){false, verdict.rule}, -EACCES);
}

/* With SO_REUSEPORT or SO_REUSEADDR, the kernel would let the run take a host server's traffic. */
static bool overlaps_host(struct local *local, const struct sock *sock, const struct endpoint *own)
{
    if (local_port_owner(local, sock, USE_BIND, own) == PORT_OF_HOST)
        return true;
    if (!IN6_IS_ADDR_UNSPECIFIED(&own->address))
        return false;

    int is_v6_only = 0;
    getsockopt(sock->fd, IPPROTO_IPV6, IPV6_V6ONLY, &is_v6_only, &(socklen_t){sizeof(is_v6_only)});
    struct endpoint v4 = {ip_from_v4(&(uint32_t){0}), own->port};
    return !is_v6_only && local_port_owner(local, sock, USE_BIND, &v4) == PORT_OF_HOST;
}

/* Where a socket is bound, as the run sees it. Returns the real port. */
static int find_shown(struct net *net, const struct sock *sock, struct endpoint *own)
{
    int error = sock_local_endpoint(sock, own);
    if (error < 0)
        return error;
    uint16_t real = own->port;
    own->port = own_ports_shown(net->own_ports, sock->kind, real);
    return real;
}

static int prepare_udp(struct call *call, struct sock *sock, const struct endpoint *own,
                       struct verdict verdict)
{
    struct endpoint before;
    int error = sock_local_endpoint(sock, &before);
    if (error < 0 || before.port)
        return error < 0 ? error : -EINVAL;
    error = caps_check_watch(call, local_claim(call->session->net->local, sock));
    if (error < 0 || ip_is_loopback(&own->address))
        return error;
    return tie_to_loopback(call, sock, own, verdict);
}

/* `address` is the caller's, and `real` is what it means, with the port to use in its place. */
static int bind_real(struct net *net, const struct sock *sock, struct address address,
                     const struct endpoint *real)
{
    if (overlaps_host(net->local, sock, real))
        return -EADDRINUSE;
    address.v4.sin_port = htons(real->port); /* sin6_port is in the same place */
    int error = errno_of(bind(sock->fd, &address.any, address.length));
    if (error == -EADDRINUSE && socket_cache_reap(net->socket_cache))
        error = errno_of(bind(sock->fd, &address.any, address.length));
    return error;
}

static int bind_own_port(struct call *call, struct sock *sock, const struct address *address,
                         const struct endpoint *own, bool is_public)
{
    struct net *net = call->session->net;
    int error = -EADDRINUSE;
    for (int tries = 0; tries < OWN_PORT_TRIES && error == -EADDRINUSE; tries++) {
        int real = own_ports_take(net->own_ports, sock, own->port, is_public);
        if (real < 0)
            return caps_check_watch(call, real);
        error = bind_real(net, sock, *address, &(struct endpoint){own->address, (uint16_t)real});
        if (error < 0)
            own_ports_give_back(net->own_ports, sock);
    }
    return error;
}

static int bind_inet(struct call *call, struct sock *sock, const struct address *address)
{
    struct net *net = call->session->net;
    struct endpoint own;
    int error = address_parse(address, sock->domain, USE_BIND, &own);
    if (error < 0)
        return error;
    struct verdict verdict = {0};
    bool serves =
        own.port && !ip_is_wildcard(&own.address) && local_is_own_address(net->local, &own.address);
    bool is_isolated = own_ports_apply(call->session);
    bool is_public = policy_switches(session_policy(call->session))->allow_local_binding &&
                     !ip_is_loopback(&own.address);
    uint16_t real_port = is_isolated && !is_public ? 0 : own.port;
    if ((error = judge(call, sock, &own, real_port, serves, &verdict)) < 0 ||
        (sock->kind == SOCK_KIND_UDP && (error = prepare_udp(call, sock, &own, verdict)) < 0))
        return error;

    error = is_isolated ? bind_own_port(call, sock, address, &own, is_public)
                        : bind_real(net, sock, *address, &own);
    if (error == 0 && own.port == 0)
        find_shown(net, sock, &own);
    return record(call, &own, verdict, error);
}

long net_bind(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct address address;
    int error = socket_take_with_address(call, &sock, &address);
    if (error < 0)
        return error;

    if (sock.kind == SOCK_KIND_OTHER)
        return sock_refuse_kind(call);
    if (sock.fd < 0)
        return sock.kind == SOCK_KIND_TCP ? -EINVAL : socket_cache_refuse_missing(call);
    if (sock.kind == SOCK_KIND_NETLINK)
        return errno_of(bind(sock.fd, &address.any, address.length));
    if (sock.domain != AF_UNIX)
        return bind_inet(call, &sock, &address);

    error = unix_bind(call, &sock, &address);
    if (error == -EADDRINUSE && socket_cache_reap(call->session->net->socket_cache))
        error = unix_bind(call, &sock, &address);
    return error;
}

static int listen_tcp(struct call *call, struct sock *sock, int backlog)
{
    struct net *net = call->session->net;
    struct endpoint own;
    int state = sock_tcp_state(sock);
    int bound = state == TCP_CLOSE || state == TCP_LISTEN ? find_shown(net, sock, &own) : -EINVAL;
    if (bound < 0)
        return bound;

    /* Tie it whatever its address is, since another thread can still bind an unbound socket. */
    struct verdict verdict = {0};
    int error;
    if ((error = judge(call, sock, &own, (uint16_t)bound, true, &verdict)) < 0 ||
        (error = tie_to_loopback(call, sock, &own, verdict)) < 0 ||
        (error = caps_check_watch(call, local_claim(net->local, sock))) < 0)
        return error;
    if (own_ports_apply(call->session) &&
        (error = caps_check_watch(call, own_ports_ensure(net->own_ports, sock))) < 0)
        return error;

    error = errno_of(listen(sock->fd, backlog));
    int real = find_shown(net, sock, &own);
    if (real < 0 || (bound && real == bound))
        return error;
    /* A port has been chosen in this call, and that may be one that the run must not have. */
    if (error == 0 && (error = judge(call, sock, &own, (uint16_t)real, false, &verdict)) < 0) {
        shutdown(sock->fd, SHUT_RD);
        return error;
    }
    return record(call, &own, verdict, error);
}

long net_listen(struct call *call)
{
    struct net *net = call->session->net;
    int backlog = (int)call->args[1];
    /* Check this first: another thread could swap the descriptor after it is taken, and exit. */
    bool owns_its_fds = call_owns_its_fds(call);
    AUTO_SOCK struct sock sock = SOCK_NONE;
    int error;
    if ((error = socket_take(call, &sock)) < 0 || (error = call_confirm(call)) < 0)
        return error;

    if (sock.kind == SOCK_KIND_OTHER)
        return sock_refuse_kind(call);
    if (sock.kind != SOCK_KIND_TCP && sock.kind != SOCK_KIND_UNIX_STREAM &&
        sock.kind != SOCK_KIND_UNIX_PACKET)
        return -EOPNOTSUPP;

    if (sock.domain == AF_UNIX)
        unix_note_listener(net, &sock, owns_its_fds ? 0 : call_pid(call));
    /* Clients learn the pid of whoever called listen, so the caller repeats it if that is safe. */
    if (sock.domain == AF_UNIX && owns_its_fds) {
        if (sock.fd >= 0 && listen(sock.fd, backlog) < 0)
            return last_error();
        socket_cache_drop(net->socket_cache, sock.inode);
        return CALL_CONTINUE;
    }
    /* It already listens and has left the socket cache, so its backlog cannot be changed. */
    if (sock.fd < 0)
        return sock.domain == AF_UNIX || local_is_claimed(net->local, sock.inode) ? 0 : -EINVAL;

    error = sock.domain == AF_UNIX ? errno_of(listen(sock.fd, backlog))
                                   : listen_tcp(call, &sock, backlog);
    if (error == 0)
        socket_cache_drop(net->socket_cache, sock.inode);
    return error;
}
