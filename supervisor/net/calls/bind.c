/*
 * bind and listen. Without allowLocalBinding a server hears loopback alone. A TCP socket is
 * narrowed when it listens, not when it binds, because clients bind too.
 */
#include "policy/builtin/rules.h"
#include "supervisor/net/decide/relay_plan.h"
#include "supervisor/net/decide/unix.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/state.h"

#include <netinet/tcp.h>

static bool may_bind_anywhere(const struct call *call)
{
    return policy_switches(call->session->policy)->allow_local_binding;
}

/* Returns `result`, unless that was a success that could not be recorded. */
static int record(struct call *call, const struct endpoint *own, bool allow, int result)
{
    char text[INET6_ADDRSTRLEN];
    struct event event = {
        .op = OP_BIND,
        .verdict = {allow,
                    may_bind_anywhere(call) ? BUILTIN(LOCAL_BINDING) : BUILTIN(LOOPBACK_ONLY)},
        .address = ip_format(&own->address, text),
        .port = own->port,
        .error = allow ? result : 0,
    };
    int error = report_event(call, &event);
    return result < 0 ? result : error;
}

/*
 * Refuses a port that stile itself sends to. The host's server may be down, or hear only one of
 * 127.0.0.1 and ::1; the run's would then get the proxy's password, or say where names lead.
 */
static int keep_off_stiles_ports(struct call *call, const struct sock *sock,
                                 const struct endpoint *own)
{
    int is_proxys = sock->kind == SOCK_KIND_TCP ? proxy_is_at_port(call, own->port) : 0;
    if (is_proxys < 0)
        return is_proxys;
    if (own->port != DNS_PORT && !is_proxys)
        return 0;
    char text[INET6_ADDRSTRLEN];
    report_event(call, &(struct event){.op = OP_BIND,
                                       .verdict = {false, is_proxys ? BUILTIN(PROXY_PORT)
                                                                    : BUILTIN(NAME_SERVER_PORT)},
                                       .address = ip_format(&own->address, text),
                                       .port = own->port});
    return is_proxys ? -EADDRINUSE : -EACCES;
}

static bool faces_outward(const struct in6_addr *ip)
{
    return !ip_is_loopback(ip) && !ip_is_wildcard(ip);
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

static int bind_inet(struct call *call, struct sock *sock, const struct address *address)
{
    struct net *net = call->session->net;
    struct endpoint own;
    int error = address_parse(address, sock->domain, USE_BIND, &own);
    if (error < 0 || (error = keep_off_stiles_ports(call, sock, &own)) < 0)
        return error;

    /* Port 0 on a real address is how a client picks its source. The kernel refuses a foreign one.
     */
    bool is_limited = !may_bind_anywhere(call);
    if (is_limited && own.port && faces_outward(&own.address) &&
        local_is_own_address(net->local, &own.address))
        return record(call, &own, false, -EACCES);
    if (overlaps_host(net->local, sock, &own))
        return record(call, &own, true, -EADDRINUSE);

    if (sock->kind == SOCK_KIND_UDP) {
        struct endpoint before;
        if ((error = sock_local_endpoint(sock, &before)) < 0 || before.port)
            return error < 0 ? error : -EINVAL;
        if ((error = caps_check_watch(call, local_claim(net->local, sock))) < 0)
            return error;
        if (is_limited && !ip_is_loopback(&own.address) && local_narrow(sock) < 0)
            return record(call, &own, false, -EACCES);
    }

    error = errno_of(bind(sock->fd, &address->any, address->length));
    if (error == -EADDRINUSE && copies_reap(net->copies))
        error = errno_of(bind(sock->fd, &address->any, address->length));
    if (error == 0 && own.port == 0)
        sock_local_endpoint(sock, &own);
    return record(call, &own, true, error);
}

long net_bind(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct address address;
    int error;
    if ((error = sock_take(call, &sock)) < 0 ||
        (error = sock_read_address(call, call->args[1], (int)call->args[2], &address)) < 0 ||
        (error = call_confirm(call)) < 0)
        return error;

    if (sock.kind == SOCK_KIND_OTHER)
        return sock_refuse(call, "socket", "only TCP, UDP and Unix addresses can be judged");
    if (sock.fd < 0)
        return sock.kind == SOCK_KIND_TCP ? -EINVAL : copies_refuse_missing(call);
    if (sock.kind == SOCK_KIND_NETLINK)
        return errno_of(bind(sock.fd, &address.any, address.length));
    if (sock.domain != AF_UNIX)
        return bind_inet(call, &sock, &address);

    error = unix_bind(call, &sock, &address);
    if (error == -EADDRINUSE && copies_reap(call->session->net->copies))
        error = unix_bind(call, &sock, &address);
    return error;
}

static int listen_tcp(struct call *call, struct sock *sock, int backlog)
{
    struct endpoint own;
    int state = sock_tcp_state(sock);
    int error =
        state == TCP_CLOSE || state == TCP_LISTEN ? sock_local_endpoint(sock, &own) : -EINVAL;
    if (error < 0)
        return error;

    /* Narrowed whatever its address: that of an unbound socket can still change. */
    if (!may_bind_anywhere(call) && (faces_outward(&own.address) || local_narrow(sock) < 0))
        return record(call, &own, false, -EACCES);
    if ((error = caps_check_watch(call, local_claim(call->session->net->local, sock))) < 0)
        return error;

    /* The kernel may choose such a port too: for a bind to port 0, or in this very call. */
    if ((error = keep_off_stiles_ports(call, sock, &own)) < 0)
        return error;
    uint16_t bound = own.port;
    error = errno_of(listen(sock->fd, backlog));
    if (sock_local_endpoint(sock, &own) < 0 || (bound && own.port == bound))
        return error;
    if (error == 0 && (error = keep_off_stiles_ports(call, sock, &own)) < 0) {
        shutdown(sock->fd, SHUT_RD);
        return error;
    }
    return record(call, &own, true, error);
}

long net_listen(struct call *call)
{
    struct net *net = call->session->net;
    int backlog = (int)call->args[1];
    /* Asked first: a thread could swap the descriptor once it was taken, and then exit. */
    bool owns_its_fds = call_owns_its_fds(call);
    AUTO_SOCK struct sock sock = SOCK_NONE;
    int error;
    if ((error = sock_take(call, &sock)) < 0 || (error = call_confirm(call)) < 0)
        return error;

    if (sock.kind == SOCK_KIND_OTHER)
        return sock_refuse(call, "socket", "only TCP, UDP and Unix addresses can be judged");
    if (sock.kind != SOCK_KIND_TCP && sock.kind != SOCK_KIND_UNIX_STREAM &&
        sock.kind != SOCK_KIND_UNIX_PACKET)
        return -EOPNOTSUPP;

    /* Clients learn the process id of whoever called listen, so the caller does where it can. */
    if (sock.domain == AF_UNIX && owns_its_fds) {
        if (sock.fd >= 0 && listen(sock.fd, backlog) < 0)
            return last_error();
        copies_drop(net->copies, sock.inode);
        return CALL_CONTINUE;
    }
    /* Without a copy, a listener keeps the backlog that it has. */
    if (sock.fd < 0)
        return sock.domain == AF_UNIX || local_is_claimed(net->local, sock.inode) ? 0 : -EINVAL;

    error = sock.domain == AF_UNIX ? errno_of(listen(sock.fd, backlog))
                                   : listen_tcp(call, &sock, backlog);
    if (error == 0)
        copies_drop(net->copies, sock.inode);
    return error;
}
