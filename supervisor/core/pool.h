/*
 * A pool of threads that grows on demand. A worker is busy with a job, idle (looking for the next
 * one), or parked (asleep until it is summoned). The pool's user supplies the jobs and decides when
 * to summon or park a worker. It holds a lock of its own around every call and every change.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Set the first three fields. The pool lasts until the process ends. */
struct pool {
    void *(*work)(void *context); /* the body of each thread */
    void *context;
    unsigned max_workers;
    unsigned workers;
    atomic_uint idle; /* the user counts a worker out when it takes a job, and back in afterwards */
    unsigned parked;
    unsigned summoned; /* counted as idle, but not yet awake */
    pthread_cond_t wanted;
};

/* Adds an idle worker: a parked one, or else a new thread. On failure, jobs wait for a busy one. */
int pool_summon(struct pool *pool);

/* Parks a worker that is not counted as idle. False if a second passes unsummoned: it must end. */
bool pool_park(struct pool *pool, pthread_mutex_t *lock);
