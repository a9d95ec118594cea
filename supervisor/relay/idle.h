/*
 * The connections that no thread is serving, and the epoll set in which idle workers wait for them
 * and for the supervisor. A connection belongs either to this set or to exactly one worker.
 */
#pragma once

#include "policy/base/map.h"

#include <poll.h>

struct connection;

struct idle {
    int epoll;
    int link;
    int always_ready; /* after idle_close, wakes one worker after another until none is left */

    pthread_mutex_t lock;
    struct map connections; /* by key */
    int highest_key;
    bool is_closed;
};

int idle_open(struct idle *idle, int link);

/*
 * Keeps a connection until one of `waits` is ready; it may also be handed out earlier. `key` is a
 * small non-negative number, unique among open connections. -ESHUTDOWN after idle_close.
 */
int idle_add(struct idle *idle, struct connection *connection, int key,
             const struct pollfd waits[static 2]);

/*
 * Waits for work, and returns a connection. NULL means that the link has something to read: the
 * caller reads one message and then calls idle_watch_link.
 */
struct connection *idle_next(struct idle *idle);
int idle_watch_link(struct idle *idle);

/* Has idle_next return every connection, ready or not. */
int idle_close(struct idle *idle);
