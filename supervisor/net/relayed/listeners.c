#include "supervisor/net/relayed/listeners.h"

#include "supervisor/net/sockets/sock.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    PATIENCE_MS = 5000, /* for a handshake on loopback, which is nearly always over at once */
    BACKLOG = 4096,
    HIGHEST_TTL = 255,
};

static int set_option(int fd, int level, int option, int value)
{
    return errno_of(setsockopt(fd, level, option, &value, sizeof(value)));
}

/* A packet with a lower TTL is dropped without an answer. */
static int demand_ttl(int fd, const struct in6_addr *like, int least)
{
    return ip_is_v4(like) ? set_option(fd, IPPROTO_IP, IP_MINTTL, least)
                          : set_option(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, least);
}

/* An accepted socket inherits these options. */
static int make_socket(const struct endpoint *own, bool shares_port)
{
    int domain = ip_domain(&own->address);
    struct address address = address_of(own, domain);
    AUTO_FD int fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) < 0 ||
        (shares_port && set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) < 0) ||
        bind(fd, &address.any, address.length) < 0)
        return last_error();
    /* Loopback has no congestion. Where BBR is the default, it would pace packets with timers. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return take_fd(&fd);
}

int listener_open(const struct in6_addr *like, bool is_silent, struct loopback_listener *listener)
{
    struct endpoint own = {ip_loopback_like(like)};
    AUTO_SOCK struct sock sock = {make_socket(&own, false), .domain = ip_domain(like)};
    int error = sock.fd < 0 ? sock.fd : sock_local_endpoint(&sock, &own);
    /* Set this after the bind, or the kernel could pick the port of another silent listener. */
    if (error == 0 && is_silent)
        error = set_option(sock.fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (error == 0 && is_silent)
        error = demand_ttl(sock.fd, like, HIGHEST_TTL);
    if (error < 0 || (error = errno_of(listen(sock.fd, BACKLOG))) < 0)
        return error;
    *listener = (struct loopback_listener){take_fd(&sock.fd), own};
    return 0;
}

void listener_pool_clear(struct listener_pool *pool)
{
    while (pool->count)
        close(pool->idle[--pool->count].fd);
}

int listener_pool_take(struct listener_pool *pool, const struct in6_addr *like,
                       struct loopback_listener *listener)
{
    LOCKED(&pool->lock);
    for (size_t i = 0; i < pool->count; i++) {
        if (ip_is_v4(&pool->idle[i].endpoint.address) == ip_is_v4(like)) {
            *listener = pool->idle[i];
            pool->idle[i] = pool->idle[--pool->count];
            return 0;
        }
    }
    return listener_open(like, false, listener);
}

void listener_pool_put_back(struct listener_pool *pool, struct loopback_listener *listener)
{
    LOCKED(&pool->lock);
    if (pool->count < LISTENER_POOL_SIZE)
        pool->idle[pool->count++] =
            (struct loopback_listener){take_fd(&listener->fd), listener->endpoint};
}

int listener_accept(const struct loopback_listener *listener, const struct endpoint *client)
{
    for (int tries = 0; tries < 2 * BACKLOG; tries++) {
        struct address address = {.length = sizeof(address.storage)};
        AUTO_FD int fd =
            accept4(listener->fd, &address.any, &address.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct endpoint peer;
        if (fd >= 0 && address_parse(&address, address.any.sa_family, USE_BIND, &peer) > 0 &&
            endpoint_equal(&peer, client))
            return take_fd(&fd);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            return last_error();
        if (fd < 0 && poll(&(struct pollfd){listener->fd, POLLIN}, 1, PATIENCE_MS) == 0)
            break;
    }
    return -ETIMEDOUT;
}

/* TCP's simultaneous open: a socket that is connecting takes a SYN from its peer as an answer. */
static int open_simultaneously(const struct loopback_listener *listener,
                               const struct endpoint *client)
{
    struct address address = address_of(client, ip_domain(&client->address));
    AUTO_SOCK struct sock sock = {make_socket(&listener->endpoint, true)};
    if (sock.fd < 0)
        return sock.fd;
    if (connect(sock.fd, &address.any, address.length) < 0 && errno != EINPROGRESS)
        return last_error();
    struct pollfd wait = {sock.fd, POLLOUT};
    if (poll(&wait, 1, PATIENCE_MS) <= 0)
        return -ETIMEDOUT;
    return wait.revents & POLLERR ? -ECONNREFUSED : take_fd(&sock.fd);
}

int listener_accept_silent(const struct loopback_listener *listener, const struct endpoint *client)
{
    int fd = open_simultaneously(listener, client);
    if (fd >= 0 || fd == -ECONNREFUSED)
        return fd;
    /* Either the client set the highest TTL and has connected, or its next SYN now gets through. */
    demand_ttl(listener->fd, &client->address, 0);
    if ((fd = listener_accept(listener, client)) >= 0)
        demand_ttl(fd, &client->address, 0);
    return fd;
}
