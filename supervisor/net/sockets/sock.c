#include "supervisor/net/sockets/sock.h"

#include "policy/builtin/rules.h"
#include "supervisor/report/report.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/xattr.h>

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

void sock_release(struct sock *sock)
{
    scope_close(&sock->fd);
}

/* One attribute names a socket's family and protocol, and can be read without a duplicate. */
int sock_describe(struct sock *sock, const char *path)
{
    static const char attribute[] = "system.sockprotoname";
    char protocol[64] = "";
    if ((path ? getxattr(path, attribute, protocol, sizeof(protocol) - 1)
              : fgetxattr(sock->fd, attribute, protocol, sizeof(protocol) - 1)) < 0)
        return errno == EBADF ? -EBADF : -ENOTSOCK;
    sock->kind = SOCK_KIND_OTHER;
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (strcmp(protocol, protocols[i].name) == 0) {
            sock->kind = protocols[i].kind;
            sock->domain = protocols[i].domain;
        }
    }
    if (!path && sock->kind == SOCK_KIND_UNIX_DATAGRAM &&
        sock_option(sock, SO_TYPE) == SOCK_SEQPACKET)
        sock->kind = SOCK_KIND_UNIX_PACKET;
    return 0;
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

int sock_bind(const struct sock *sock, const struct endpoint *own)
{
    struct address address = address_of(own, sock->domain);
    return errno_of(bind(sock->fd, &address.any, address.length));
}

int sock_open_loopback(enum sock_kind kind, const struct in6_addr *like, struct sock *sock,
                       struct endpoint *own)
{
    int type = kind == SOCK_KIND_TCP ? SOCK_STREAM : SOCK_DGRAM;
    AUTO_SOCK struct sock made = {socket(ip_domain(like), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                  kind, ip_domain(like)};
    int error =
        made.fd < 0 ? last_error() : sock_bind(&made, &(struct endpoint){ip_loopback_like(like)});
    if (error < 0 || (error = sock_local_endpoint(&made, own)) < 0)
        return error;
    *sock = (struct sock){take_fd(&made.fd), kind, made.domain};
    return 0;
}

int sock_disconnect(const struct sock *sock)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    return errno_of(connect(sock->fd, &nowhere, sizeof(nowhere)));
}

int sock_ensure_port(const struct sock *sock)
{
    struct endpoint own = {0};
    int error = sock_local_endpoint(sock, &own);
    if (error == 0 && own.port == 0) {
        error = sock_bind(sock, &own);
        if (error < 0 && error != -EINVAL) /* EINVAL: another thread bound it first */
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

struct connect_arguments {
    int fd;
    const struct address *address;
};

static long try_connect(void *argument)
{
    const struct connect_arguments *it = argument;
    return errno_of(connect(it->fd, &it->address->any, it->address->length));
}

long sock_connect(struct call *call, const struct sock *sock, const struct address *address)
{
    return sock_block(call, sock, SO_SNDTIMEO, try_connect,
                      &(struct connect_arguments){sock->fd, address});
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

int sock_refuse_kind(struct call *call)
{
    return sock_refuse(call, "socket", "only TCP, UDP and Unix addresses can be judged");
}
