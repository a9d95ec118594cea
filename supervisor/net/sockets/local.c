#include "supervisor/net/sockets/local.h"

#include "policy/base/clock.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/watch.h"

#include <ifaddrs.h>

enum {
    ADDRESSES_FRESH_MS = 1000,
    BUSY_PORT_SOCKETS = 32, /* so many on one UDP port are too costly to list each time */
    BUSY_PORTS_FRESH_MS = 1000,
};

struct claim {
    uint64_t cookie; /* unlike an inode number, never used twice */
    struct endpoint last_destination;
};

struct sink {
    struct sock sock;
    struct endpoint endpoint;
};

struct local {
    struct watch_table claims; /* its lock covers the rest */
    int diag;
    struct buffer addresses; /* of struct in6_addr */
    int64_t addresses_stale_ms;
    struct map busy_ports; /* endpoints lately held by many sockets, all the run's */
    int64_t busy_ports_stale_ms;
    struct sink sinks[2]; /* for IPv6 and IPv4 */
};

struct owner_tally {
    const struct watch_table *claims;
    enum port_owner owner;
    size_t count;
};

struct local *local_new(void)
{
    struct local *local = NEW(struct local);
    local->claims = WATCH_EMPTY;
    local->diag = -1;
    for (size_t i = 0; i < COUNT_OF(local->sinks); i++)
        local->sinks[i].sock = SOCK_NONE;
    return local;
}

void local_free(struct local *local)
{
    watch_clear(&local->claims);
    scope_close(&local->diag);
    buffer_free(&local->addresses);
    map_clear(&local->busy_ports);
    for (size_t i = 0; i < COUNT_OF(local->sinks); i++)
        sock_release(&local->sinks[i].sock);
    free(local);
}

int local_claim(struct local *local, struct sock *sock)
{
    ino_t inode = sock_inode(sock);
    LOCKED(&local->claims.lock);
    void *record;
    int error = watch_add(&local->claims, sock->fd, inode, sizeof(struct claim), &record);
    if (error < 0)
        return error;

    struct claim *claim = record;
    socklen_t size = sizeof(claim->cookie);
    if (claim->cookie)
        return 0;
    return errno_of(getsockopt(sock->fd, SOL_SOCKET, SO_COOKIE, &claim->cookie, &size));
}

bool local_is_claimed(struct local *local, ino_t inode)
{
    LOCKED(&local->claims.lock);
    return watch_find(&local->claims, inode) != NULL;
}

bool local_note_destination(struct local *local, ino_t inode, const struct endpoint *destination)
{
    LOCKED(&local->claims.lock);
    struct claim *claim = watch_find(&local->claims, inode);
    if (claim && endpoint_equal(&claim->last_destination, destination))
        return false;
    if (claim)
        claim->last_destination = *destination;
    return true;
}

/* One host socket makes it the host's port, since the run could close its own and reach that. */
static void count_owner(const struct bound_socket *owner, void *context)
{
    struct owner_tally *tally = context;
    const struct claim *claim = watch_find(tally->claims, owner->inode);
    tally->count++;
    if (!claim || (owner->cookie && owner->cookie != claim->cookie))
        tally->owner = PORT_OF_HOST;
    else if (tally->owner == PORT_VACANT)
        tally->owner = PORT_OF_RUN;
}

/* Whether the kernel would hand a datagram from `sock` to one of the run's sockets. */
static bool reaches_the_run(struct local *local, const struct sock *sock, enum address_use use,
                            const struct endpoint *to)
{
    struct endpoint from;
    if ((use != USE_BIND && sock_ensure_port(sock) < 0) || sock_local_endpoint(sock, &from) < 0)
        return false;
    if (ip_is_wildcard(&from.address))
        from.address = ip_loopback_like(&to->address);
    struct owner_tally tally = {&local->claims, PORT_VACANT};
    port_owners_receiver(local->diag, &from, to, count_owner, &tally);
    return tally.owner == PORT_OF_RUN;
}

/*
 * The sockets on a busy UDP port are listed only once a second. In between, the kernel is asked
 * which one socket would receive. That also catches a host socket that has joined since.
 */
enum port_owner local_port_owner(struct local *local, const struct sock *sock, enum address_use use,
                                 const struct endpoint *endpoint)
{
    if (endpoint->port == 0)
        return PORT_VACANT;

    LOCKED(&local->claims.lock);
    if (clock_ms() >= local->busy_ports_stale_ms) {
        map_clear(&local->busy_ports);
        local->busy_ports_stale_ms = clock_ms() + BUSY_PORTS_FRESH_MS;
    }
    const size_t key_size = offsetof(struct endpoint, port) + sizeof(endpoint->port);
    bool is_udp = sock->kind != SOCK_KIND_TCP;
    if (is_udp && map_find(&local->busy_ports, endpoint, key_size) &&
        reaches_the_run(local, sock, use, endpoint))
        return PORT_OF_RUN;

    struct owner_tally tally = {&local->claims, PORT_VACANT};
    if (port_owners_list(&local->diag, is_udp ? IPPROTO_UDP : IPPROTO_TCP, endpoint, count_owner,
                         &tally) < 0)
        return PORT_OF_HOST;
    if (is_udp && tally.owner == PORT_OF_RUN && tally.count >= BUSY_PORT_SOCKETS &&
        (ip_is_loopback(&endpoint->address) || ip_is_wildcard(&endpoint->address)))
        map_insert(&local->busy_ports, endpoint, key_size, 0);
    else if (is_udp)
        map_remove(&local->busy_ports, endpoint, key_size);
    return tally.owner;
}

int local_aim_at_sink(struct local *local, struct endpoint *to)
{
    LOCKED(&local->claims.lock);
    struct sink *sink = &local->sinks[ip_is_v4(&to->address)];
    if (sink->sock.fd < 0) {
        int error = sock_open_loopback(SOCK_KIND_UDP, &to->address, &sink->sock, &sink->endpoint);
        if (error < 0)
            return error;
        setsockopt(sink->sock.fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
    }
    *to = sink->endpoint;
    return 0;
}

int local_addresses(struct local *local, struct buffer *addresses)
{
    LOCKED(&local->claims.lock);
    if (clock_ms() >= local->addresses_stale_ms) {
        struct ifaddrs *list;
        if (getifaddrs(&list) < 0)
            return last_error();
        buffer_free(&local->addresses);
        for (struct ifaddrs *at = list; at; at = at->ifa_next) {
            const void *address = at->ifa_addr;
            struct in6_addr ip;
            if (address && at->ifa_addr->sa_family == AF_INET)
                ip = ip_from_v4(&((const struct sockaddr_in *)address)->sin_addr);
            else if (address && at->ifa_addr->sa_family == AF_INET6)
                ip = ((const struct sockaddr_in6 *)address)->sin6_addr;
            else
                continue;
            buffer_append(&local->addresses, &ip, sizeof(ip));
        }
        freeifaddrs(list);
        local->addresses_stale_ms = clock_ms() + ADDRESSES_FRESH_MS;
    }
    buffer_append(addresses, buffer_text(&local->addresses), local->addresses.length);
    return 0;
}

bool local_is_own_address(struct local *local, const struct in6_addr *ip)
{
    if (ip_is_loopback(ip))
        return true;

    AUTO_BUFFER struct buffer own = {0};
    local_addresses(local, &own);
    for (size_t at = 0; at < own.length; at += sizeof(*ip))
        if (memcmp(own.data + at, ip, sizeof(*ip)) == 0)
            return true;
    return false;
}

bool local_is_tied(const struct sock *sock)
{
    return sock_option(sock, SO_BINDTOIFINDEX) == LOOPBACK_INDEX;
}

int local_tie_to_loopback(const struct sock *sock)
{
    int index = LOOPBACK_INDEX;
    if (setsockopt(sock->fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof(index)) == 0)
        return 0;
    return local_is_tied(sock) ? 0 : -EACCES;
}

int local_untie(const struct sock *sock)
{
    if (!local_is_tied(sock))
        return 0;

    struct endpoint own;
    int error = sock_local_endpoint(sock, &own);
    if (error < 0 || (error = sock_disconnect(sock)) < 0)
        return error;

    /* A disconnect gives up a port that the kernel chose, and keeps one that was named. */
    uint16_t port = own.port;
    if ((error = sock_local_endpoint(sock, &own)) < 0 || own.port)
        return error;
    own.port = port;
    return sock_bind(sock, &own);
}
