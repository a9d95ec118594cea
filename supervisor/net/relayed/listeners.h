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
    DOORS_MAX_IDLE = 8,
};

struct door {
    int fd;
    struct endpoint endpoint;
};

#define DOOR_NONE ((struct door){.fd = -1})
#define AUTO_DOOR CLEANUP(door_close)

/* Doors that are free to be used again. */
struct doors {
    pthread_mutex_t lock;
    size_t count;
    struct door idle[DOORS_MAX_IDLE];
};

void door_close(struct door *door);
void doors_clear(struct doors *doors);

/* A door on the loopback address of the same family as `like`. */
int doors_take(struct doors *doors, const struct in6_addr *like, struct door *door);
void doors_put_back(struct doors *doors, struct door *door);

/* Returns the other end of a client that has connected. It is non-blocking, and resets if closed.
 */
int door_admit(const struct door *door, const struct endpoint *client);

/* The same for a gate, and a client that is still connecting to it. */
int door_make_gate(const struct in6_addr *like, struct door *gate);
int door_admit_at_gate(const struct door *gate, const struct endpoint *client);
