#include "supervisor/net/sockets/peers.h"

#include "supervisor/net/sockets/unix_diag.h"

#include <sys/param.h>

struct connection {
    ino_t client;   /* 0 if the connect failed */
    ino_t accepted; /* the server's end, once it has asked */
    pid_t client_pid;
    pid_t server_pid;
    bool is_connected;
    socklen_t name_length;
    struct sockaddr_un name; /* of the listener, which the server's end shares */
};

struct peers {
    pthread_mutex_t lock;
    struct connection *ring; /* allocated on first use */
    size_t count;            /* ever added */
};

struct peers *peers_new(void)
{
    struct peers *peers = NEW(struct peers);
    pthread_mutex_init(&peers->lock, NULL);
    return peers;
}

void peers_free(struct peers *peers)
{
    free(peers->ring);
    free(peers);
}

/* Age 0 is the newest. NULL past the oldest. */
static struct connection *at_age(const struct peers *peers, size_t age)
{
    return age < MIN(peers->count, PEERS_MAX_CONNECTIONS)
               ? &peers->ring[(peers->count - 1 - age) % PEERS_MAX_CONNECTIONS]
               : NULL;
}

static struct connection *find_end(const struct peers *peers, ino_t inode)
{
    struct connection *it;
    for (size_t age = 0; inode && (it = at_age(peers, age)); age++)
        if (it->client == inode || it->accepted == inode)
            return it;
    return NULL;
}

void peers_begin(struct peers *peers, struct sock *sock, pid_t client, pid_t server)
{
    struct ucred known = {0};
    getsockopt(sock->fd, SOL_SOCKET, SO_PEERCRED, &known, &(socklen_t){sizeof(known)});
    if (known.pid || known.uid != (uid_t)-1) /* it is connected or listens, so this will fail */
        return;
    LOCKED(&peers->lock);
    if (!peers->ring)
        peers->ring = must(calloc(PEERS_MAX_CONNECTIONS, sizeof(*peers->ring)));
    peers->count++;
    *at_age(peers, 0) =
        (struct connection){sock_inode(sock), .client_pid = client, .server_pid = server};
}

void peers_finish(struct peers *peers, struct sock *sock, bool is_connected)
{
    LOCKED(&peers->lock);
    struct connection *it = find_end(peers, sock_inode(sock));
    if (!it || it->is_connected)
        return;
    it->is_connected = is_connected;
    it->name_length = sizeof(it->name);
    if (is_connected) {
        getpeername(sock->fd, (struct sockaddr *)&it->name, &it->name_length);
        return;
    }
    /* A client that polls for its server must not push the others out. */
    peers->count -= it == at_age(peers, 0);
    *it = (struct connection){0};
}

/*
 * The kernel no longer says which client an accepted socket had once that is closed. It is one of
 * the closed clients of this listener that no server has asked about. If those belong to several
 * processes, this does not guess.
 */
static struct connection *find_closed_client(const struct peers *peers, const struct sock *sock)
{
    struct address name = {.length = sizeof(name.storage)};
    if (getsockname(sock->fd, &name.any, &name.length) < 0)
        return NULL;
    struct connection *found = NULL, *it;
    for (size_t age = 0; (it = at_age(peers, age)); age++) {
        if (!it->is_connected || it->accepted || it->name_length != name.length ||
            memcmp(&it->name, &name.local, MIN(name.length, sizeof(it->name))) != 0 ||
            unix_diag_peer(it->client, &(ino_t){0}) != -ENOENT)
            continue;
        if (found && found->client_pid != it->client_pid)
            return NULL;
        found = it;
    }
    return found;
}

pid_t peers_find(struct peers *peers, struct sock *sock)
{
    ino_t own = sock_inode(sock), other;
    LOCKED(&peers->lock);
    struct connection *it = find_end(peers, own);
    if (it)
        return it->client == own ? it->server_pid : it->client_pid;
    if (peers->count == 0 || unix_diag_peer(own, &other) < 0)
        return 0;
    /* Without a duplicate, nothing shows that a closed client was the run's and not the host's. */
    it = other ? find_end(peers, other) : sock->fd >= 0 ? find_closed_client(peers, sock) : NULL;
    if (!it || it->accepted)
        return 0;
    it->accepted = own;
    return it->client_pid;
}
