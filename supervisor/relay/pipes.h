/*
 * The pipes that splice needs. Pipe memory counts against a limit that all of a user's programs
 * share, so there are few, and a connection borrows one only while it has bytes in it.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

enum {
    PIPES_MAX = 4,
    PIPES_SIZE = 1 << 20,
};

struct pipes {
    pthread_mutex_t lock;
    unsigned count; /* lent and idle */
    unsigned idle_count;
    int idle[PIPES_MAX][2];
};

/* False if none is free. */
bool pipes_borrow(struct pipes *pipes, int ends[static 2]);

/* Takes a pipe back, if `ends` holds one, and sets them to -1. */
void pipes_return(struct pipes *pipes, int ends[static 2], bool is_empty);
