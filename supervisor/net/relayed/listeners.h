/*
 * The near half of a relayed connection: loopback ports that the supervisor connects a client's
 * socket to. Each serves one known client at a time, and whoever else connects is dropped.
 *
 * A door lets the client in at once. A gate leaves its SYN unanswered, so that its connect stays in
 * progress for as long as the server's does. Once a gate is closed, the next SYN is refused.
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
#define AUTO_LISTENER CLEANUP(listener_close)

/* Doors that are free to be used again. */
struct listener_pool {
    pthread_mutex_t lock;
    size_t count;
    struct loopback_listener idle[LISTENER_POOL_SIZE];
};

void listener_close(struct loopback_listener *listener);
void listener_pool_clear(struct listener_pool *pool);

/* A door on the loopback address of the same family as `like`. */
int listener_pool_take(struct listener_pool *pool, const struct in6_addr *like,
                       struct loopback_listener *listener);
void listener_pool_put_back(struct listener_pool *pool, struct loopback_listener *listener);

/* Returns the other end of a client that has connected. It is non-blocking, and resets if closed.
 */
int listener_accept(const struct loopback_listener *listener, const struct endpoint *client);

/* The same for a gate, and a client that is still connecting to it. */
int listener_open_silent(const struct in6_addr *like, struct loopback_listener *listener);
int listener_accept_silent(const struct loopback_listener *listener, const struct endpoint *client);
