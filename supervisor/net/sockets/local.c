#include "supervisor/net/sockets/local.h"

#include "policy/base/buffer.h"
#include "policy/builtin/rules.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/watch.h"

#include <ifaddrs.h>

enum {
    ADDRESSES_FRESH_MS = 1000,
    CROWD_SIZE = 32, /* sockets on one UDP port, from which listing them all costs too much */
    CROWDS_FRESH_MS = 1000,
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
    struct watch claims; /* its lock covers the rest */
    int diag;
    struct buffer addresses; /* of struct in6_addr */
    int64_t addresses_stale_ms;
    struct map crowds; /* the endpoints that many sockets held lately, all of them the run's */
    int64_t crowds_stale_ms;
    struct sink sinks[2]; /* for IPv6 and IPv4 */
};

struct census {
    const struct watch *claims;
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
    map_clear(&local->crowds);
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

/* One outsider is enough: the run could close its own socket and uncover the other. */
static void count_holder(const struct holder *holder, void *context)
{
    struct census *census = context;
    const struct claim *claim = watch_find(census->claims, holder->inode);
    census->count++;
    if (!claim || (holder->cookie && holder->cookie != claim->cookie))
        census->owner = PORT_OF_HOST;
    else if (census->owner == PORT_VACANT)
        census->owner = PORT_OF_RUN;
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
    struct census census = {&local->claims, PORT_VACANT};
    holders_receiver(local->diag, &from, to, count_holder, &census);
    return census.owner == PORT_OF_RUN;
}

/*
 * A crowded UDP port is listed whole only once a second. In between, the kernel is asked for the
 * one socket that would receive, which also catches an outsider that has joined since.
 */
enum port_owner local_port_owner(struct local *local, const struct sock *sock, enum address_use use,
                                 const struct endpoint *endpoint)
{
    if (endpoint->port == 0)
        return PORT_VACANT;

    LOCKED(&local->claims.lock);
    if (watch_now_ms() >= local->crowds_stale_ms) {
        map_clear(&local->crowds);
        local->crowds_stale_ms = watch_now_ms() + CROWDS_FRESH_MS;
    }
    const size_t key_size = offsetof(struct endpoint, port) + sizeof(endpoint->port);
    bool is_udp = sock->kind != SOCK_KIND_TCP;
    if (is_udp && map_find(&local->crowds, endpoint, key_size) &&
        reaches_the_run(local, sock, use, endpoint))
        return PORT_OF_RUN;

    struct census census = {&local->claims, PORT_VACANT};
    if (holders_of(&local->diag, is_udp ? IPPROTO_UDP : IPPROTO_TCP, endpoint, count_holder,
                   &census) < 0)
        return PORT_OF_HOST;
    if (is_udp && census.owner == PORT_OF_RUN && census.count >= CROWD_SIZE &&
        (ip_is_loopback(&endpoint->address) || ip_is_wildcard(&endpoint->address)))
        map_insert(&local->crowds, endpoint, key_size, 0);
    else if (is_udp)
        map_remove(&local->crowds, endpoint, key_size);
    return census.owner;
}

static int open_sink(const struct in6_addr *like, struct sink *sink)
{
    int domain = ip_is_v4(like) ? AF_INET : AF_INET6;
    struct endpoint own = {ip_loopback_like(like)};
    struct address address = address_of(&own, domain);
    AUTO_SOCK struct sock sock = {socket(domain, SOCK_DGRAM | SOCK_CLOEXEC, 0), .domain = domain};
    if (sock.fd < 0 || setsockopt(sock.fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int)) < 0 ||
        bind(sock.fd, &address.any, address.length) < 0)
        return last_error();
    int error = sock_local_endpoint(&sock, &own);
    if (error == 0)
        *sink = (struct sink){{take_fd(&sock.fd)}, own};
    return error;
}

int local_aim_at_sink(struct local *local, struct endpoint *to)
{
    LOCKED(&local->claims.lock);
    struct sink *sink = &local->sinks[ip_is_v4(&to->address)];
    int error = sink->sock.fd < 0 ? open_sink(&to->address, sink) : 0;
    if (error == 0)
        *to = sink->endpoint;
    return error;
}

/* Returns how many addresses there are, or a negative errno. */
static int refresh_addresses(struct local *local)
{
    if (watch_now_ms() >= local->addresses_stale_ms) {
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
        local->addresses_stale_ms = watch_now_ms() + ADDRESSES_FRESH_MS;
    }
    return (int)(local->addresses.length / sizeof(struct in6_addr));
}

bool local_is_own_address(struct local *local, const struct in6_addr *ip)
{
    if (ip_is_loopback(ip))
        return true;

    LOCKED(&local->claims.lock);
    int count = refresh_addresses(local);
    const struct in6_addr *addresses = (const void *)local->addresses.data;
    for (int i = 0; i < count; i++)
        if (ip_equal(&addresses[i], ip))
            return true;
    return false;
}

struct verdict local_check_resolved(struct local *local, const struct policy *policy,
                                    const struct in6_addr *ip)
{
    LOCKED(&local->claims.lock);
    int count = refresh_addresses(local);
    if (count < 0)
        return (struct verdict){false, BUILTIN(ADDRESSES_UNKNOWN)};
    return policy_check_resolved(policy, ip, (const void *)local->addresses.data, (size_t)count);
}

bool local_is_narrowed(const struct sock *sock)
{
    return sock_option(sock, SO_BINDTOIFINDEX) == LOOPBACK_INDEX;
}

int local_narrow(const struct sock *sock)
{
    int index = LOOPBACK_INDEX;
    if (setsockopt(sock->fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof(index)) == 0)
        return 0;
    return local_is_narrowed(sock) ? 0 : -EACCES;
}

int local_widen(const struct sock *sock)
{
    if (!local_is_narrowed(sock))
        return 0;

    struct endpoint own;
    int error = sock_local_endpoint(sock, &own);
    if (error < 0)
        return error;
    if (connect(sock->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        return last_error();

    /* A disconnect gives up a port that the kernel chose, and keeps one that was named. */
    uint16_t port = own.port;
    if ((error = sock_local_endpoint(sock, &own)) < 0 || own.port)
        return error;
    own.port = port;
    struct address address = address_of(&own, sock->domain);
    return errno_of(bind(sock->fd, &address.any, address.length));
}
