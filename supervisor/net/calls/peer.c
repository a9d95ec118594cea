/*
 * getsockopt for SO_PEERCRED and SO_PEERPIDFD. Where the kernel would name the supervisor, these
 * name the process that it acted for. Nothing is judged, so it is always safe to continue.
 */
#include "arch/abi.h"
#include "supervisor/core/tree.h"
#include "supervisor/net/calls/socket.h"
#include "supervisor/net/sockets/peers.h"
#include "supervisor/net/sockets/shared.h"

#include <sys/param.h>

/* False if the kernel's own answer is right, or if no better one is known. */
static bool find_peer(struct call *call, struct ucred *peer)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    if (socket_take(call, &sock) < 0 ||
        (sock.kind != SOCK_KIND_UNIX_STREAM && sock.kind != SOCK_KIND_UNIX_PACKET))
        return false;
    /* The run cannot change its user or group, so they are the supervisor's. */
    *peer = (struct ucred){getpid(), geteuid(), getegid()};
    if (sock.fd >= 0 &&
        (getsockopt(sock.fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof(*peer)}) < 0 ||
         peer->pid != getpid()))
        return false;
    peer->pid = peers_find(call->session->net->peers, &sock);
    return peer->pid && call_confirm(call) == 0;
}

/* How many of `size` bytes the caller has room for, or a negative errno. */
static int read_room(struct call *call, size_t size)
{
    int room;
    int error = call_read(call, call->args[4], &room, sizeof(room));
    return error < 0 ? error : room < 0 ? -EINVAL : MIN(room, (int)size);
}

static int write_value(struct call *call, const void *value, int size)
{
    int error = size ? call_write(call, call->args[3], value, (size_t)size) : 0;
    return error ?: call_write(call, call->args[4], &size, sizeof(size));
}

long net_peer_credentials(struct call *call)
{
    struct ucred peer;
    if (!find_peer(call, &peer))
        return CALL_CONTINUE;
    int room = read_room(call, sizeof(peer));
    return room < 0 ? room : write_value(call, &peer, room);
}

/* The option is from Linux 6.5. A kernel that knows it gives another error on a lone socket. */
static bool kernel_has_peer_pidfd(void)
{
    AUTO_SOCK struct sock lone = {socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    return sock_option(&lone, ARCH_SO_PEERPIDFD) != -ENOPROTOOPT;
}

long net_peer_pidfd(struct call *call)
{
    struct ucred peer;
    if (!find_peer(call, &peer) || !kernel_has_peer_pidfd())
        return CALL_CONTINUE;
    /* An installed descriptor cannot be taken back, so a bad pointer must be found first. */
    int room = read_room(call, sizeof(int));
    int error = room < 0 ? room : write_value(call, &(int){-1}, room);
    if (error < 0)
        return error;
    AUTO_FD int pidfd = errno_of(syscall(__NR_pidfd_open, peer.pid, 0));
    if (pidfd < 0)
        return pidfd;
    if (tree_contains(call->session, peer.pid) != 1) /* it ended, and its id was given out again */
        return -ESRCH;
    int number = call_install_fd(call, pidfd, -1, true);
    return number < 0 ? number : write_value(call, &number, room);
}
