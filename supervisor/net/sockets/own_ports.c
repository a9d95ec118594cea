#include "supervisor/net/sockets/own_ports.h"

#include "supervisor/core/live_policy.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/watch.h"

enum {
    MAX_PROBES = 64,
};

/*
 * Pairs outlast their sockets. Accepted connections still show the listener's port, and a server
 * that restarts gets the real port to which its UDP clients are connected. 0 is no entry.
 */
struct port_pairs {
    uint16_t real_of[UINT16_MAX + 1];
    uint16_t shown_of[UINT16_MAX + 1];
    atomic_bool exist, differ;
};

struct holder {
    enum sock_kind kind;
    uint16_t real;
};

struct own_ports {
    struct watch_table holders; /* its lock covers the rest, and is taken before that of `local` */
    struct local *local;
    int diag;
    struct port_pairs pairs[2]; /* for TCP and UDP */
};

struct sender_search {
    struct local *local;
    bool counts_own;
    bool is_found;
};

struct own_ports *own_ports_new(struct local *local)
{
    struct own_ports *ports = NEW(struct own_ports);
    ports->holders = WATCH_EMPTY;
    ports->local = local;
    ports->diag = -1;
    return ports;
}

void own_ports_free(struct own_ports *ports)
{
    watch_clear(&ports->holders);
    scope_close(&ports->diag);
    free(ports);
}

bool own_ports_apply(struct session *session)
{
    return policy_switches(session_policy(session))->isolate;
}

static struct port_pairs *pairs_for(struct own_ports *ports, enum sock_kind kind)
{
    return &ports->pairs[kind == SOCK_KIND_UDP];
}

static uint16_t pair_up(struct port_pairs *pairs, uint16_t shown, uint16_t real)
{
    uint16_t earlier = pairs->shown_of[real];
    if (pairs->real_of[earlier] == real)
        pairs->real_of[earlier] = 0;
    pairs->real_of[shown] = real;
    pairs->shown_of[real] = shown;
    pairs->exist = true;
    if (shown != real)
        pairs->differ = true;
    return real;
}

static bool is_same_holder(const void *record, const void *key)
{
    const struct holder *one = record, *other = key;
    return one->kind == other->kind && one->real == other->real;
}

/* Whether an open socket of the run has this real port. */
static bool is_held(struct own_ports *ports, enum sock_kind kind, uint16_t real)
{
    struct holder wanted = {kind, real};
    if (!real || !pairs_for(ports, kind)->shown_of[real] ||
        !watch_search(&ports->holders, is_same_holder, &wanted))
        return false;
    watch_sweep(&ports->holders);
    return watch_search(&ports->holders, is_same_holder, &wanted);
}

/* Returns `port` if it is free on every address of both families. For 0, any port that is. */
static int probe(enum sock_kind kind, uint16_t port)
{
    int type = (kind == SOCK_KIND_TCP ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC;
    AUTO_SOCK struct sock sock = {socket(AF_INET6, type, 0), kind, AF_INET6};
    if (sock.fd >= 0)
        setsockopt(sock.fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    else if (errno == EAFNOSUPPORT)
        sock = (struct sock){socket(AF_INET, type, 0), kind, AF_INET};
    if (sock.fd < 0)
        return last_error();

    struct endpoint own = {.port = port};
    int error = sock_bind(&sock, &own);
    if (error < 0 || (error = sock_local_endpoint(&sock, &own)) < 0)
        return error;
    return own.port;
}

static void note_sender(const struct bound_socket *sender, void *context)
{
    struct sender_search *search = context;
    if (local_is_own_address(search->local, &sender->peer.address))
        search->is_found |= search->counts_own || !local_is_claimed(search->local, sender->inode);
}

/*
 * A connected UDP socket sends unjudged to whoever binds its peer's port next. Another job could
 * leave such sockets waiting, so the ports that they aim at are avoided.
 */
static bool is_aimed_at(struct own_ports *ports, enum sock_kind kind, uint16_t real,
                        bool counts_own)
{
    struct sender_search search = {ports->local, counts_own};
    return kind == SOCK_KIND_UDP &&
           (port_owners_senders(&ports->diag, real, note_sender, &search) < 0 || search.is_found);
}

static int pair_with_free_port(struct own_ports *ports, enum sock_kind kind, uint16_t shown)
{
    struct port_pairs *pairs = pairs_for(ports, kind);
    for (int probes = 0; probes < MAX_PROBES; probes++) {
        int found = probe(kind, 0);
        if (found < 0)
            return found;
        uint16_t real = (uint16_t)found;
        bool is_number_taken = !shown && is_held(ports, kind, pairs->real_of[real]);
        if (!is_number_taken && !is_held(ports, kind, real) &&
            !is_aimed_at(ports, kind, real, true))
            return pair_up(pairs, shown ?: real, real);
    }
    return -EADDRINUSE;
}

static int choose(struct own_ports *ports, enum sock_kind kind, uint16_t shown)
{
    uint16_t last = pairs_for(ports, kind)->real_of[shown];
    if (last && (is_held(ports, kind, last) ||
                 (probe(kind, last) == last && !is_aimed_at(ports, kind, last, false))))
        return last;
    return pair_with_free_port(ports, kind, shown);
}

/* Other machines must find the server under the number that it asked for. */
static int choose_public(struct own_ports *ports, enum sock_kind kind, uint16_t port)
{
    struct port_pairs *pairs = pairs_for(ports, kind);
    if (pairs->real_of[port] != port &&
        (is_held(ports, kind, pairs->real_of[port]) || is_held(ports, kind, port)))
        return -EADDRINUSE;
    return pair_up(pairs, port, port);
}

int own_ports_take(struct own_ports *ports, struct sock *sock, uint16_t shown, bool is_public)
{
    ino_t inode = sock_inode(sock);
    LOCKED(&ports->holders.lock);
    const struct holder *earlier = watch_find(&ports->holders, inode);
    if (earlier && earlier->real)
        return -EINVAL;
    int real = (is_public && shown ? choose_public : choose)(ports, sock->kind, shown);
    if (real < 0)
        return real;

    void *record;
    int error = watch_add(&ports->holders, sock->fd, inode, sizeof(struct holder), &record);
    if (error < 0)
        return error;
    *(struct holder *)record = (struct holder){sock->kind, (uint16_t)real};
    return real;
}

void own_ports_give_back(struct own_ports *ports, struct sock *sock)
{
    ino_t inode = sock_inode(sock);
    LOCKED(&ports->holders.lock);
    struct holder *holder = watch_find(&ports->holders, inode);
    if (holder)
        holder->real = 0;
}

int own_ports_ensure(struct own_ports *ports, struct sock *sock)
{
    struct endpoint own;
    int error = sock_local_endpoint(sock, &own);
    if (error < 0 || own.port)
        return error;
    int real = own_ports_take(ports, sock, 0, false);
    if (real < 0)
        return real == -EINVAL ? 0 : real; /* EINVAL: another thread is binding it */

    /* If the port has been taken since the probe, the kernel's own choice will do. */
    own.port = (uint16_t)real;
    if (sock_bind(sock, &own) < 0)
        own_ports_give_back(ports, sock);
    return 0;
}

int own_ports_foresee(struct own_ports *ports, uint16_t shown)
{
    LOCKED(&ports->holders.lock);
    return choose(ports, SOCK_KIND_UDP, shown);
}

/* A port in no pair, such as that of an inherited socket, is shown as it is. */
uint16_t own_ports_real(struct own_ports *ports, enum sock_kind kind, uint16_t shown)
{
    LOCKED(&ports->holders.lock);
    const struct port_pairs *pairs = pairs_for(ports, kind);
    return pairs->real_of[shown] ?: pairs->shown_of[shown] ? 0 : shown;
}

uint16_t own_ports_shown(struct own_ports *ports, enum sock_kind kind, uint16_t real)
{
    if (!own_ports_differ(ports, kind))
        return real;
    LOCKED(&ports->holders.lock);
    return pairs_for(ports, kind)->shown_of[real] ?: real;
}

bool own_ports_exist(const struct own_ports *ports, enum sock_kind kind)
{
    return ports->pairs[kind == SOCK_KIND_UDP].exist;
}

bool own_ports_differ(const struct own_ports *ports, enum sock_kind kind)
{
    return ports->pairs[kind == SOCK_KIND_UDP].differ;
}
