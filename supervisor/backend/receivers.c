#include "supervisor/backend/receivers.h"

#include "policy/base/clock.h"
#include "supervisor/backend/dispatch.h"

#include <sched.h>

enum {
    MAX_RECEIVERS = 2,
    OVERLAP_NS = 100000, /* calls of two threads this close may have queued */
    CROWDED_NS = 2000000,
    STREAK_GAP_NS = 1000000,
    STREAK_CALLS = 64,
    WATCHDOG_MICROSECONDS = 2000,
    QUIET_CHECKS_BEFORE_SLEEP = 25,
};

/* If no call has been received since the last check and nobody is receiving, a handler is slow. */
static void *watchdog(void *receivers)
{
    struct receivers *it = receivers;
    uint64_t seen = 0;
    for (unsigned quiet_checks = 0;;) {
        usleep(WATCHDOG_MICROSECONDS);
        LOCKED(&it->lock);
        if (it->calls == seen && !it->pool.idle)
            (void)pool_summon(&it->pool);
        quiet_checks = it->calls == seen && it->pool.idle ? quiet_checks + 1 : 0;
        seen = it->calls;
        it->watchdog_sleeps = quiet_checks >= QUIET_CHECKS_BEFORE_SLEEP;
        while (it->watchdog_sleeps)
            pthread_cond_wait(&it->watchdog_wanted, &it->lock);
    }
    return NULL;
}

int receivers_start(struct command *command, void *(*work)(void *receivers))
{
    static struct receivers it = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .watchdog_wanted = PTHREAD_COND_INITIALIZER};
    cpu_set_t cores;
    LOCKED(&it.lock);
    it.command = command;
    it.pool = (struct pool){work, &it, DISPATCH_MAX_WORKERS, .wanted = PTHREAD_COND_INITIALIZER};
    it.cores = sched_getaffinity(0, sizeof(cores), &cores) ? CPU_SETSIZE : CPU_COUNT(&cores);
    return pool_summon(&it.pool) ?: thread_start(watchdog, &it);
}

/* Returns whether one thread has been making calls in quick succession. */
static bool count_call(struct receivers *it, pid_t caller)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    LOCKED(&it->lock);
    it->pool.idle--;
    it->busy++;
    it->calls++;
    if (caller != it->last_caller && now - it->last_call_ns < OVERLAP_NS)
        it->crowded_until_ns = now + CROWDED_NS;
    if (caller != it->last_caller || now - it->last_call_ns > STREAK_GAP_NS)
        it->streak_began = it->calls;
    it->last_caller = caller;
    it->last_call_ns = now;

    if (it->watchdog_sleeps) {
        it->watchdog_sleeps = false;
        pthread_cond_signal(&it->watchdog_wanted);
    }
    if (now < it->crowded_until_ns && it->busy < it->cores && !it->pool.idle)
        (void)pool_summon(&it->pool);
    return it->calls - it->streak_began >= STREAK_CALLS;
}

/*
 * Handing over a descriptor wakes the caller and then the worker, each on whichever core is idle.
 * A worker that is tied to its core keeps its caches, and its answer draws the caller back there.
 */
void receivers_begin_call(struct receivers *it, pid_t caller)
{
    thread_stay_on_core(count_call(it, caller));
}

void receivers_note_block(struct receivers *it, bool blocks)
{
    LOCKED(&it->lock);
    it->busy += blocks ? -1 : 1;
    if (blocks && !it->pool.idle)
        (void)pool_summon(&it->pool);
}

bool receivers_end_call(struct receivers *it)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    LOCKED(&it->lock);
    it->busy--;
    it->last_call_ns = now;
    if (it->pool.idle >= (now < it->crowded_until_ns ? MAX_RECEIVERS : 1))
        return pool_park(&it->pool, &it->lock);
    it->pool.idle++;
    return true;
}
