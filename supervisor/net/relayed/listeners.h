/*
 * The client's side of a relayed connection: loopback listeners that the supervisor connects a
 * client's socket to. Each serves one known client at a time, and drops whoever else connects.
 *
 * An ordinary listener completes the handshake at once. A silent one ignores the SYN, so that the
 * client's connect stays in progress as long as the server's does. Once closed, it refuses the SYN.
 */
#pragma once

#include "policy/policy.h"

#include <pthread.h>

enum {
    LISTENER_POOL_SIZE = 8,
};

struct loopback_listener {
    int fd;
    struct endpoint endpoint;
};

#define LISTENER_NONE ((struct loopback_listener){.fd = -1})

/* Ordinary listeners that are free to be used again. */
struct listener_pool {
    pthread_mutex_t lock;
    size_t count;
    struct loopback_listener idle[LISTENER_POOL_SIZE];
};

void listener_pool_clear(struct listener_pool *pool);

/* Each gives a listener on the loopback address of the same family as `like`. */
int listener_open(const struct in6_addr *like, bool is_silent, struct loopback_listener *listener);
int listener_pool_take(struct listener_pool *pool, const struct in6_addr *like,
                       struct loopback_listener *listener);
void listener_pool_put_back(struct listener_pool *pool, struct loopback_listener *listener);

/* Accepts a client that has connected. The socket is non-blocking, and resets when closed. */
int listener_accept(const struct loopback_listener *listener, const struct endpoint *client);

/* The same for a silent listener, and a client that is still connecting to it. */
int listener_accept_silent(const struct loopback_listener *listener, const struct endpoint *client);
