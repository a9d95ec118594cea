/*
 * The calls that report an address. Resolvers drop a reply that is not from the server they asked,
 * so for a socket that was sent to the DNS stub, the supervisor receives the reply and reports that
 * server. A relayed socket reports its real connection. An isolated run is shown the ports and
 * abstract names that it asked for. Nothing is judged here, so it is always safe to let a
 * call continue.
 */
#include "policy/base/clock.h"
#include "supervisor/net/calls/message.h"
#include "supervisor/net/calls/socket.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/dns/stub.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/shared.h"

#include <netinet/tcp.h>
#include <sys/param.h>

enum {
    MAX_UDP_SIZE = 65536,
    MAX_CONTROL_SIZE = 1024,
};

struct reception {
    int fd;
    int flags;
    struct msghdr header;
    struct address sender;
    _Alignas(struct cmsghdr) char control[MAX_CONTROL_SIZE];
};

static bool take_redirected(struct call *call, struct sock *sock, struct endpoint *server)
{
    struct net *net = call->session->net;
    return redirect_is_in_use(net) && socket_take(call, sock) == 0 &&
           (sock->kind == SOCK_KIND_UDP || sock->kind == SOCK_KIND_TCP) &&
           redirect_find(net, sock, server) && call_confirm(call) == 0;
}

/*
 * Takes a UDP socket if a datagram's sender may have to be reported as another. In an isolated run
 * that can be a sender which is bound only while this call waits.
 */
static bool take_translated_datagram(struct call *call, struct sock *sock)
{
    struct endpoint server;
    bool is_taken = own_ports_exist(call->session->net->own_ports, SOCK_KIND_UDP)
                        ? socket_take(call, sock) == 0 && call_confirm(call) == 0
                        : take_redirected(call, sock, &server);
    return is_taken && sock->kind == SOCK_KIND_UDP && sock->fd >= 0;
}

/* Changes a real port of this machine to the one that the run knows. False if they are the same. */
static bool restore_port(struct net *net, const struct sock *sock, struct address *address)
{
    struct endpoint real;
    if (address_parse(address, sock->domain, USE_BIND, &real) <= 0)
        return false;
    uint16_t shown = own_ports_shown(net->own_ports, sock->kind, real.port);
    if (shown == real.port ||
        (!ip_is_wildcard(&real.address) && !local_is_own_address(net->local, &real.address)))
        return false;
    address->v4.sin_port = htons(shown); /* sin6_port is in the same place */
    return true;
}

static void restore_peer(struct call *call, struct sock *sock, struct address *address)
{
    struct endpoint endpoint;
    if (address_parse(address, sock->domain, USE_BIND, &endpoint) <= 0 ||
        !stub_server_behind(call->session->net->stub, sock->kind, &endpoint)) {
        restore_port(call->session->net, sock, address);
        return;
    }
    if (ip_is_wildcard(&endpoint.address))
        redirect_find(call->session->net, sock, &endpoint);
    *address = address_of(&endpoint, sock->domain);
}

static long try_receive(void *argument)
{
    struct reception *it = argument;
    return errno_of(recvmsg(it->fd, &it->header, it->flags));
}

/* Receives a datagram into the caller's buffers. Its sender and control data stay in `it`. */
static long receive(struct call *call, struct sock *sock, const struct socket_message *message,
                    int flags, struct reception *it)
{
    size_t size = MIN(message->size, MAX_UDP_SIZE);
    AUTO_FREE char *data = must(malloc(size + 1));
    struct iovec part = {data, size};
    *it = (struct reception){.fd = sock->fd, .flags = flags | MSG_DONTWAIT};
    it->header = (struct msghdr){
        .msg_name = &it->sender.storage,
        .msg_namelen = sizeof(it->sender.storage),
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = it->control,
        .msg_controllen = message->control ? MIN(message->control_size, sizeof(it->control)) : 0,
    };

    long length = try_receive(it);
    if (length == -EAGAIN && !(flags & MSG_DONTWAIT)) {
        it->flags = flags;
        length = sock_block(call, sock, SO_RCVTIMEO, try_receive, it);
    }
    it->header.msg_iov = NULL;
    if (length < 0)
        return length;

    it->sender.length = it->header.msg_namelen;
    restore_peer(call, sock, &it->sender);
    int error = message_write(call, message, data, MIN((size_t)length, size));
    return error < 0 ? error : length;
}

/* recvmsg for the struct msghdr at `at`. */
static long receive_message(struct call *call, struct sock *sock, uint64_t at, int flags)
{
    AUTO_MESSAGE struct socket_message message = {0};
    int error = message_read_header(call, at, &message);
    if (error < 0)
        return error;

    struct reception it;
    long length = receive(call, sock, &message, flags, &it);
    if (length < 0)
        return length;

    size_t control_size = it.header.msg_controllen;
    if (message.name)
        error = sock_write_address(call, &it.sender, message.name,
                                   at + offsetof(struct msghdr, msg_namelen));
    if (error == 0 && control_size)
        error = call_write(call, message.control, it.control, control_size);
    if (error == 0)
        error = call_write(call, at + offsetof(struct msghdr, msg_controllen), &control_size,
                           sizeof(control_size));
    if (error == 0)
        error = call_write(call, at + offsetof(struct msghdr, msg_flags), &it.header.msg_flags,
                           sizeof(it.header.msg_flags));
    return error < 0 ? error : length;
}

long net_recvfrom(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    if (!call->args[4] || !take_translated_datagram(call, &sock))
        return CALL_CONTINUE;

    AUTO_MESSAGE struct socket_message message = {0};
    message_set_buffer(&message, call->args[1], call->args[2]);
    struct reception it;
    long length = receive(call, &sock, &message, (int)call->args[3], &it);
    if (length < 0)
        return length;
    int error = sock_write_address(call, &it.sender, call->args[4], call->args[5]);
    return error < 0 ? error : length;
}

long net_recvmsg(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    if (!take_translated_datagram(call, &sock))
        return CALL_CONTINUE;
    return receive_message(call, &sock, call->args[1], (int)call->args[2]);
}

/* The kernel looks at the timeout only after each datagram. */
static int read_deadline(struct call *call, uint64_t at, int64_t *deadline_ms)
{
    struct timespec timeout = {.tv_sec = INT_MAX};
    int error = at ? call_read(call, at, &timeout, sizeof(timeout)) : 0;
    if (error < 0)
        return error;
    if (timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= 1000000000)
        return -EINVAL;
    *deadline_ms = clock_ms() + MIN(timeout.tv_sec, INT_MAX) * 1000 + timeout.tv_nsec / 1000000;
    return 0;
}

long net_recvmmsg(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    if (!take_translated_datagram(call, &sock))
        return CALL_CONTINUE;
    int64_t deadline_ms;
    int error = read_deadline(call, call->args[4], &deadline_ms);
    if (error < 0)
        return error;

    int flags = (int)call->args[3];
    long count = MIN((unsigned)call->args[2], UIO_MAXIOV);
    for (long done = 0; done < count; done++) {
        uint64_t at = call->args[1] + (uint64_t)done * sizeof(struct mmsghdr);
        long result = receive_message(call, &sock, at, flags & ~MSG_WAITFORONE);
        unsigned length = (unsigned)result;
        if (result >= 0)
            result =
                call_write(call, at + offsetof(struct mmsghdr, msg_len), &length, sizeof(length));
        if (result < 0)
            return done ? done : result;
        if (clock_ms() >= deadline_ms)
            return done + 1;
        if (flags & MSG_WAITFORONE)
            flags |= MSG_DONTWAIT;
    }
    return count;
}

/* What the kernel would report. A TCP socket that has no duplicate is looked up by its inode. */
static bool find_real_address(struct sock *sock, bool of_peer, struct address *address)
{
    *address = (struct address){.length = sizeof(address->storage)};
    if (sock->fd >= 0 && of_peer)
        return getpeername(sock->fd, &address->any, &address->length) == 0;
    if (sock->fd >= 0)
        return getsockname(sock->fd, &address->any, &address->length) == 0;

    struct bound_socket found;
    if (sock->kind != SOCK_KIND_TCP || !port_owners_find_tcp(sock->domain, sock->inode, &found) ||
        (of_peer && found.state == TCP_SYN_SENT))
        return false;
    *address = address_of(of_peer ? &found.peer : &found.endpoint, sock->domain);
    return true;
}

/* False if the kernel's own answer is right. */
static bool find_shown_address(struct net *net, struct sock *sock, bool of_peer,
                               struct address *address)
{
    struct endpoint endpoint;
    if (sock->kind == SOCK_KIND_TCP &&
        relayed_find_address(net->relayed, sock, of_peer, &endpoint)) {
        *address = address_of(&endpoint, sock->domain);
        return true;
    }
    if (sock->kind == SOCK_KIND_TCP || sock->kind == SOCK_KIND_UDP)
        return own_ports_differ(net->own_ports, sock->kind) &&
               find_real_address(sock, of_peer, address) && restore_port(net, sock, address);
    if (sock->domain != AF_UNIX || !net->has_unix_aliases)
        return false;
    if (find_real_address(sock, of_peer, address))
        return unix_restore_name(net, sock->kind, 0, address);
    return !of_peer && unix_restore_name(net, sock->kind, sock_inode(sock), address);
}

static long report_address(struct call *call, bool of_peer)
{
    struct net *net = call->session->net;
    bool may_differ = relayed_is_in_use(net->relayed) || net->has_unix_aliases ||
                      own_ports_differ(net->own_ports, SOCK_KIND_TCP) ||
                      own_ports_differ(net->own_ports, SOCK_KIND_UDP);
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct address address;
    if (!may_differ || socket_take(call, &sock) < 0 ||
        !find_shown_address(net, &sock, of_peer, &address) || call_confirm(call) < 0)
        return CALL_CONTINUE;
    return sock_write_address(call, &address, call->args[1], call->args[2]);
}

long net_getsockname(struct call *call)
{
    return report_address(call, false);
}

long net_getpeername(struct call *call)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    struct endpoint server;
    if (!take_redirected(call, &sock, &server))
        return report_address(call, true);

    struct address peer = address_of(&server, sock.domain);
    if (sock.fd >= 0) {
        if (getpeername(sock.fd, &peer.any, &peer.length) < 0)
            return last_error();
        restore_peer(call, &sock, &peer);
    }
    return sock_write_address(call, &peer, call->args[1], call->args[2]);
}
