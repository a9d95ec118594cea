#include "supervisor/net/sockets/sock.h"

#include "policy/builtin/rules.h"
#include "supervisor/fs/entry.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/state.h"
#include "supervisor/report/report.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/xattr.h>

/* One attribute names a socket's family and protocol, and can be read without a duplicate. */
#define PROTOCOL_ATTRIBUTE "system.sockprotoname"

enum {
    PROTOCOL_NAME_SIZE = 64,
};

static const struct {
    const char *name;
    enum sock_kind kind;
    int domain;
} protocols[] = {
    {"TCP", SOCK_KIND_TCP, AF_INET},
    {"TCPv6", SOCK_KIND_TCP, AF_INET6},
    {"UDP", SOCK_KIND_UDP, AF_INET},
    {"UDPv6", SOCK_KIND_UDP, AF_INET6},
    {"UNIX-STREAM", SOCK_KIND_UNIX_STREAM, AF_UNIX},
    {"UNIX", SOCK_KIND_UNIX_DATAGRAM, AF_UNIX}, /* SOCK_SEQPACKET as well */
    {"NETLINK", SOCK_KIND_NETLINK, AF_NETLINK},
};

static void classify(struct sock *sock, const char *protocol)
{
    sock->kind = SOCK_KIND_OTHER;
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (strcmp(protocol, protocols[i].name) == 0) {
            sock->kind = protocols[i].kind;
            sock->domain = protocols[i].domain;
        }
    }
}

void sock_release(struct sock *sock)
{
    scope_close(&sock->fd);
}

int sock_describe(struct sock *sock)
{
    char protocol[PROTOCOL_NAME_SIZE] = "";
    if (fgetxattr(sock->fd, PROTOCOL_ATTRIBUTE, protocol, sizeof(protocol) - 1) < 0)
        return errno == EBADF ? -EBADF : -ENOTSOCK;
    classify(sock, protocol);
    if (sock->kind == SOCK_KIND_UNIX_DATAGRAM && sock_option(sock, SO_TYPE) == SOCK_SEQPACKET)
        sock->kind = SOCK_KIND_UNIX_PACKET;
    return 0;
}

static int take_copy(struct call *call, struct sock *sock)
{
    struct net *net = call->session->net;
    AUTO_FD int pin = call_pin_fd(call, (int)call->args[0]);
    if (pin < 0)
        return (int)caps_check_descriptors(call, pin);
    struct stat status;
    if (fstat(pin, &status) < 0 || !S_ISSOCK(status.st_mode))
        return -ENOTSOCK;

    char path[FD_PATH_SIZE];
    char protocol[PROTOCOL_NAME_SIZE] = "";
    if (getxattr(fd_path(pin, path), PROTOCOL_ATTRIBUTE, protocol, sizeof(protocol) - 1) < 0)
        return -ENOTSOCK;

    sock->inode = status.st_ino;
    int copy = copies_find(net->copies, sock->inode);
    if (copy >= 0) {
        sock->fd = copy;
        return sock_describe(sock);
    }
    if (copy != -ENOENT)
        return (int)caps_check_descriptors(call, copy);
    classify(sock, protocol);
    if (sock->kind == SOCK_KIND_UNIX_DATAGRAM && !unheld_is_datagram(net->unheld, sock->inode))
        sock->kind = SOCK_KIND_UNIX_PACKET;
    return 0;
}

int sock_take(struct call *call, struct sock *sock)
{
    if ((int)call->args[0] < 0)
        return -EBADF;
    if (!call->session->host->can_take_fds)
        return take_copy(call, sock);

    int fd = call_take_fd(call, (int)call->args[0]);
    if (fd < 0)
        return (int)caps_check_descriptors(call, fd);
    sock->fd = fd;
    return sock_describe(sock);
}

ino_t sock_inode(struct sock *sock)
{
    struct stat status;
    if (!sock->inode && fstat(sock->fd, &status) == 0)
        sock->inode = status.st_ino;
    return sock->inode;
}

bool sock_is_blocking(const struct sock *sock)
{
    return !(fcntl(sock->fd, F_GETFL) & O_NONBLOCK);
}

int sock_option(const struct sock *sock, int option)
{
    int value;
    socklen_t size = sizeof(value);
    return getsockopt(sock->fd, SOL_SOCKET, option, &value, &size) < 0 ? last_error() : value;
}

int sock_tcp_state(const struct sock *sock)
{
    uint8_t state; /* the first field of struct tcp_info */
    socklen_t size = sizeof(state);
    return getsockopt(sock->fd, IPPROTO_TCP, TCP_INFO, &state, &size) < 0 ? last_error() : state;
}

int sock_local_endpoint(const struct sock *sock, struct endpoint *endpoint)
{
    struct address address = {.length = sizeof(address.storage)};
    if (getsockname(sock->fd, &address.any, &address.length) < 0)
        return last_error();
    int found = address_parse(&address, sock->domain, USE_BIND, endpoint);
    return found < 0 ? found : 0;
}

int sock_ensure_port(const struct sock *sock)
{
    struct endpoint own = {0};
    int error = sock_local_endpoint(sock, &own);
    if (error == 0 && own.port == 0) {
        struct address address = address_of(&own, sock->domain);
        /* EINVAL: another thread was quicker. */
        if (bind(sock->fd, &address.any, address.length) < 0 && errno != EINVAL)
            return -EAGAIN;
        error = sock_local_endpoint(sock, &own);
    }
    return error < 0 ? error : own.port;
}

long sock_block(struct call *call, const struct sock *sock, int timeout_option,
                long (*wait)(void *), void *argument)
{
    long result =
        (sock_is_blocking(sock) ? call_block : call_block_by_chance)(call, wait, argument);
    if (result != CALL_INTERRUPTED)
        return result;

    struct timeval timeout = {0};
    socklen_t size = sizeof(timeout);
    getsockopt(sock->fd, SOL_SOCKET, timeout_option, &timeout, &size);
    return timeout.tv_sec || timeout.tv_usec ? -EINTR : CALL_INTERRUPTED;
}

int sock_read_address(struct call *call, uint64_t from, int length, struct address *address)
{
    if (length < 0 || (size_t)length > sizeof(address->storage))
        return -EINVAL;
    memset(address, 0, sizeof(*address));
    address->length = (socklen_t)length;
    return length ? call_read(call, from, &address->storage, address->length) : 0;
}

int sock_write_address(struct call *call, const struct address *address, uint64_t to,
                       uint64_t length_at)
{
    int room;
    int error = call_read(call, length_at, &room, sizeof(room));
    if (error < 0)
        return error;
    if (room < 0)
        return -EINVAL;

    size_t size = (socklen_t)room < address->length ? (socklen_t)room : address->length;
    if (size && (error = call_write(call, to, &address->storage, size)) < 0)
        return error;
    return call_write(call, length_at, &address->length, sizeof(address->length));
}

int sock_refuse(struct call *call, const char *what, const char *why)
{
    report_event(call, &(struct event){.op = OP_CONNECT,
                                       .verdict = {false, BUILTIN(UNSUPPORTED_SOCKET)},
                                       .address = what,
                                       .detail = why});
    return -EACCES;
}
