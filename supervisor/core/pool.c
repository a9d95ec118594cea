#include "supervisor/core/pool.h"

#include "policy/base/clock.h"
#include "supervisor/core/session.h"

enum {
    PARKED_MS = 1000,
};

int pool_summon(struct pool *pool)
{
    if (pool->parked) {
        pool->parked--;
        pool->summoned++;
        pthread_cond_signal(&pool->wanted);
    } else {
        if (pool->workers >= pool->max_workers)
            return -EAGAIN;
        int error = thread_start(pool->work, pool->context);
        if (error < 0)
            return error;
        pool->workers++;
    }
    pool->idle++;
    return 0;
}

bool pool_park(struct pool *pool, pthread_mutex_t *lock)
{
    struct timespec until = clock_after(PARKED_MS);
    pool->parked++;
    for (int error = 0; !pool->summoned && error == 0;)
        error = pthread_cond_clockwait(&pool->wanted, lock, CLOCK_MONOTONIC, &until);
    if (pool->summoned) {
        pool->summoned--;
        return true;
    }
    pool->parked--;
    pool->workers--;
    return false;
}
