/*
 * sendto, sendmsg and sendmmsg. Their destination lies in memory that another thread can rewrite,
 * so the supervisor sends a copy. A call continues in the kernel only if its socket ignores
 * destinations, and cannot be swapped for one that does not: see `begin`.
 */
#include "supervisor/net/calls/control.h"
#include "supervisor/net/calls/socket.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/shared.h"

#include <signal.h>
#include <sys/param.h>

enum {
    STREAM_PIECE_SIZE = 256 << 10,
    MAX_UDP_SIZE = 65535,
    MAX_DATAGRAM_SIZE = 8 << 20, /* more than the kernel can allocate for one */
};

struct transmission {
    const struct sock *sock;
    struct msghdr header;
    int flags;
};

static bool is_stream(const struct sock *sock)
{
    return sock->kind == SOCK_KIND_TCP || sock->kind == SOCK_KIND_UNIX_STREAM;
}

static bool ignores_destination(const struct sock *sock, int flags)
{
    if (sock->kind == SOCK_KIND_TCP)
        return !(flags & MSG_FASTOPEN);
    return sock->kind == SOCK_KIND_UNIX_STREAM || sock->kind == SOCK_KIND_UNIX_PACKET;
}

/* MSG_ZEROCOPY would have the kernel read the supervisor's buffer after it has been reused. */
static long try_send(void *argument)
{
    const struct transmission *it = argument;
    return errno_of(sendmsg(it->sock->fd, &it->header, (it->flags | MSG_NOSIGNAL) & ~MSG_ZEROCOPY));
}

static long transmit(struct call *call, struct transmission *it)
{
    if (it->flags & MSG_DONTWAIT)
        return try_send(it);
    if (!is_stream(it->sock)) {
        struct transmission at_once = {it->sock, it->header, it->flags | MSG_DONTWAIT};
        long result = try_send(&at_once);
        if (result != -EAGAIN)
            return result;
    }
    return sock_block(call, it->sock, SO_SNDTIMEO, try_send, it);
}

/* Sends a datagram whole. A stream goes in pieces, and stops after a short write. */
static long send_payload(struct call *call, const struct socket_message *message,
                         struct transmission it)
{
    size_t limit = is_stream(it.sock) ? MIN(message->size, STREAM_PIECE_SIZE) : message->size;
    AUTO_FREE char *piece = must(malloc(limit + 1));
    int flags = it.flags;
    size_t sent = 0;
    for (;;) {
        struct iovec part = {piece, MIN(limit, message->size - sent)};
        bool is_last = sent + part.iov_len == message->size;
        it.header.msg_iov = &part;
        it.header.msg_iovlen = 1;
        it.flags = is_last ? flags : flags & ~(MSG_OOB | MSG_EOR);

        long result = message_read(call, message, sent, piece, part.iov_len);
        if (result == 0 && (result = call_confirm(call)) == 0)
            result = transmit(call, &it);
        if (result < 0)
            return sent ? (long)sent : result;
        sent += (size_t)result;
        if (is_last || (size_t)result < part.iov_len)
            return (long)sent;

        it.header = (struct msghdr){0};
        flags &= ~MSG_FASTOPEN;
    }
}

static int find_destination(struct call *call, struct sock *sock,
                            const struct socket_message *message, int flags, struct route *route)
{
    if (!message->name)
        return 0;
    struct address asked;
    int error = sock_read_address(call, message->name, message->name_length, &asked);
    if (error < 0)
        return error;
    if (asked.length == 0)
        return sock->kind == SOCK_KIND_UDP && message->is_sendto ? -EINVAL : 0;

    if (ignores_destination(sock, flags)) {
        /* The kernel fails a send on a Unix stream that has any address, so keep one. */
        if (sock->kind == SOCK_KIND_UNIX_STREAM)
            route->address.length = sizeof(sa_family_t);
        return 0;
    }

    enum address_use use = sock->kind == SOCK_KIND_TCP ? USE_STREAM : USE_DATAGRAM_SEND;
    if ((error = call_confirm(call)) < 0 ||
        (error = route_find(call, sock, use, &asked, route)) < 0)
        return error;
    return use == USE_STREAM ? 0 : route_record(call, route, 0);
}

/* Relayed data cannot travel in a SYN, so connect first, as TCP Fast Open does with no cookie. */
static long connect_through_relay(struct call *call, struct sock *sock, struct route *route)
{
    long result = relayed_connect(call, sock, route);
    if (result == 0 || result == -EINPROGRESS)
        socket_cache_drop(call->session->net->socket_cache, sock->inode);
    route->address.length = 0;
    return result;
}

static long send_message(struct call *call, struct sock *sock, const struct socket_message *message,
                         int flags)
{
    size_t limit = sock->kind == SOCK_KIND_UDP ? MAX_UDP_SIZE : MAX_DATAGRAM_SIZE;
    if (!is_stream(sock) && message->size > limit)
        return -EMSGSIZE;

    AUTO_CONTROL struct control control = {0};
    AUTO_ROUTE struct route route = ROUTE_NONE;
    int error;
    if ((error = control_read(call, sock, message, &control)) < 0 ||
        (error = find_destination(call, sock, message, flags, &route)) < 0)
        return error;
    bool connects = sock->kind == SOCK_KIND_TCP && flags & MSG_FASTOPEN;
    if (route.plan.upstreams.count) {
        long result = route_record_connect(call, &route, connect_through_relay(call, sock, &route));
        if (result < 0)
            return result;
        flags &= ~MSG_FASTOPEN;
        connects = false;
    }

    struct msghdr header = {
        .msg_name = route.address.length ? &route.address.any : NULL,
        .msg_namelen = route.address.length,
        .msg_control = control.data,
        .msg_controllen = control.size,
    };
    long result = send_payload(call, message, (struct transmission){sock, header, flags});
    if (result == -EPIPE && is_stream(sock) && !(flags & MSG_NOSIGNAL))
        call_raise(call, SIGPIPE);
    if (connects && (result >= 0 || result == -EINPROGRESS))
        socket_cache_drop(call->session->net->socket_cache, sock->inode);
    return connects ? route_record_connect(call, &route, result) : result;
}

/* Returns 0 if the supervisor is to send on `sock`, else the call's answer. */
static long begin(struct call *call, int flags, struct sock *sock)
{
    /* Check this first: another thread could swap the descriptor after it is taken, and exit. */
    bool owns_its_fds = call_owns_its_fds(call);
    int error = socket_take(call, sock);
    if (error < 0)
        return error;
    if (sock->domain == AF_UNIX)
        socket_cache_note_passing(call->session->net->socket_cache);

    if (!ignores_destination(sock, flags)) {
        if (sock->fd >= 0)
            return 0;
        return sock->kind == SOCK_KIND_TCP ? -EISCONN : socket_cache_refuse_missing(call);
    }
    if (owns_its_fds)
        return CALL_CONTINUE;
    if (sock->fd >= 0)
        return 0;
    return flags & MSG_FASTOPEN ? -EOPNOTSUPP : kernel_send_answer(call);
}

long net_sendto(struct call *call)
{
    int flags = (int)call->args[3];
    AUTO_SOCK struct sock sock = SOCK_NONE;
    long answer = begin(call, flags, &sock);
    if (answer != 0)
        return answer;

    AUTO_MESSAGE struct socket_message message = {
        .name = call->args[4], .name_length = (int)call->args[5], .is_sendto = true};
    message_set_buffer(&message, call->args[1], call->args[2]);
    return send_message(call, &sock, &message, flags);
}

long net_sendmsg(struct call *call)
{
    int flags = (int)call->args[2];
    AUTO_SOCK struct sock sock = SOCK_NONE;
    long answer = begin(call, flags, &sock);
    if (answer != 0)
        return answer;

    AUTO_MESSAGE struct socket_message message = {0};
    int error = message_read_header(call, call->args[1], &message);
    return error < 0 ? error : send_message(call, &sock, &message, flags);
}

long net_sendmmsg(struct call *call)
{
    int flags = (int)call->args[3];
    AUTO_SOCK struct sock sock = SOCK_NONE;
    long answer = begin(call, flags, &sock);
    if (answer != 0)
        return answer;

    long count = MIN((unsigned)call->args[2], UIO_MAXIOV);
    for (long done = 0; done < count; done++) {
        uint64_t at = call->args[1] + (uint64_t)done * sizeof(struct mmsghdr);
        AUTO_MESSAGE struct socket_message message = {0};
        long result = message_read_header(call, at, &message);
        if (result == 0)
            result = send_message(call, &sock, &message, flags);

        unsigned length = (unsigned)result;
        if (result >= 0)
            result =
                call_write(call, at + offsetof(struct mmsghdr, msg_len), &length, sizeof(length));
        if (result < 0)
            return done ? done : result;
        if (length < message.size)
            return done + 1;
    }
    return count;
}
