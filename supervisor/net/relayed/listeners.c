#include "supervisor/net/relayed/listeners.h"

#include "supervisor/net/sockets/sock.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    PATIENCE_MS = 5000, /* for a handshake on loopback, which is nearly always over at once */
    BACKLOG = 4096,
    HIGHEST_TTL = 255,
};

static int domain_of(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? AF_INET : AF_INET6;
}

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
    int domain = domain_of(&own->address);
    struct address address = address_of(own, domain);
    AUTO_FD int fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) < 0 ||
        (shares_port && set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) < 0) ||
        bind(fd, &address.any, address.length) < 0)
        return last_error();
    return take_fd(&fd);
}

static int make_door(const struct in6_addr *like, bool is_gate, struct door *door)
{
    struct endpoint own = {ip_loopback_like(like)};
    AUTO_SOCK struct sock sock = {make_socket(&own, false), .domain = domain_of(like)};
    int error = sock.fd < 0 ? sock.fd : sock_local_endpoint(&sock, &own);
    /* Only now, or the kernel could have picked a port that another gate has. */
    if (error == 0 && is_gate)
        error = set_option(sock.fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (error == 0 && is_gate)
        error = demand_ttl(sock.fd, like, HIGHEST_TTL);
    if (error < 0 || (error = errno_of(listen(sock.fd, BACKLOG))) < 0)
        return error;
    *door = (struct door){take_fd(&sock.fd), own};
    return 0;
}

void door_close(struct door *door)
{
    scope_close(&door->fd);
}

void doors_clear(struct doors *doors)
{
    while (doors->count)
        door_close(&doors->idle[--doors->count]);
}

int doors_take(struct doors *doors, const struct in6_addr *like, struct door *door)
{
    LOCKED(&doors->lock);
    for (size_t i = 0; i < doors->count; i++) {
        if (ip_is_v4(&doors->idle[i].endpoint.address) == ip_is_v4(like)) {
            *door = doors->idle[i];
            doors->idle[i] = doors->idle[--doors->count];
            return 0;
        }
    }
    return make_door(like, false, door);
}

void doors_put_back(struct doors *doors, struct door *door)
{
    LOCKED(&doors->lock);
    if (doors->count < DOORS_MAX_IDLE)
        doors->idle[doors->count++] = (struct door){take_fd(&door->fd), door->endpoint};
}

int door_admit(const struct door *door, const struct endpoint *client)
{
    for (int tries = 0; tries < 2 * BACKLOG; tries++) {
        struct address address = {.length = sizeof(address.storage)};
        AUTO_FD int fd =
            accept4(door->fd, &address.any, &address.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct endpoint peer;
        if (fd >= 0 && address_parse(&address, address.any.sa_family, USE_BIND, &peer) > 0 &&
            endpoint_equal(&peer, client))
            return take_fd(&fd);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            return last_error();
        if (fd < 0 && poll(&(struct pollfd){door->fd, POLLIN}, 1, PATIENCE_MS) == 0)
            break;
    }
    return -ETIMEDOUT;
}

int door_make_gate(const struct in6_addr *like, struct door *gate)
{
    return make_door(like, true, gate);
}

/* TCP's simultaneous open: a socket that is connecting takes a SYN from its peer as an answer. */
static int meet(const struct door *gate, const struct endpoint *client)
{
    struct address address = address_of(client, domain_of(&client->address));
    AUTO_SOCK struct sock sock = {make_socket(&gate->endpoint, true)};
    if (sock.fd < 0)
        return sock.fd;
    if (connect(sock.fd, &address.any, address.length) < 0 && errno != EINPROGRESS)
        return last_error();
    struct pollfd wait = {sock.fd, POLLOUT};
    if (poll(&wait, 1, PATIENCE_MS) <= 0)
        return -ETIMEDOUT;
    return wait.revents & POLLERR ? -ECONNREFUSED : take_fd(&sock.fd);
}

int door_admit_at_gate(const struct door *gate, const struct endpoint *client)
{
    int fd = meet(gate, client);
    if (fd >= 0 || fd == -ECONNREFUSED)
        return fd;
    /* The client set the highest TTL and is in already, or else its next SYN is let through. */
    demand_ttl(gate->fd, &client->address, 0);
    if ((fd = door_admit(gate, client)) >= 0)
        demand_ttl(fd, &client->address, 0);
    return fd;
}
