/* How the supervisor gets hold of the run's sockets: by pidfd_getfd, or else by making them. */
#include "supervisor/net/calls/socket.h"

#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/shared.h"

int socket_take(struct call *call, struct sock *sock)
{
    int number = (int)call->args[0];
    if (number < 0)
        return -EBADF;
    if (!call->session->host->can_take_fds)
        return (int)caps_check_descriptors(call, socket_cache_take(call, number, sock));

    int fd = call_take_fd(call, number);
    if (fd < 0)
        return (int)caps_check_descriptors(call, fd);
    sock->fd = fd;
    return sock_describe(sock, NULL);
}

int socket_take_with_address(struct call *call, struct sock *sock, struct address *address)
{
    int error = socket_take(call, sock);
    if (error == 0)
        error = sock_read_address(call, call->args[1], (int)call->args[2], address);
    return error < 0 ? error : call_confirm(call);
}

/* The filter has checked the kind of socket, and arguments in registers cannot change. */
long net_socket(struct call *call)
{
    if (!call->session->net->socket_cache)
        return CALL_CONTINUE;
    int type = (int)call->args[1];
    AUTO_SOCK struct sock sock = {
        socket((int)call->args[0], type | SOCK_CLOEXEC, (int)call->args[2])};
    return sock.fd < 0 ? caps_check_descriptors(call, last_error())
                       : socket_cache_hand_out(call, &sock, type & SOCK_CLOEXEC);
}

long net_socketpair(struct call *call)
{
    int type = (int)call->args[1];
    int plain_type = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!call->session->net->socket_cache || plain_type == SOCK_STREAM ||
        plain_type == SOCK_SEQPACKET)
        return CALL_CONTINUE;

    /* An installed descriptor cannot be taken back, so a bad pointer must be found first. */
    int fds[2] = {-1, -1};
    int error = call_write(call, call->args[3], fds, sizeof(fds));
    if (error < 0)
        return error;
    if (socketpair((int)call->args[0], type | SOCK_CLOEXEC, (int)call->args[2], fds) < 0)
        return caps_check_descriptors(call, last_error());

    AUTO_SOCK struct sock first = {fds[0]};
    AUTO_SOCK struct sock second = {fds[1]};
    if ((fds[0] = socket_cache_hand_out(call, &first, type & SOCK_CLOEXEC)) < 0)
        return fds[0];
    if ((fds[1] = socket_cache_hand_out(call, &second, type & SOCK_CLOEXEC)) < 0)
        return fds[1];
    return call_write(call, call->args[3], fds, sizeof(fds));
}
