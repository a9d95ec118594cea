#include "supervisor/relay/workers.h"

#include "policy/base/scope.h"

static _Thread_local bool has_stepped_aside;

int workers_start(struct workers *workers, void *(*work)(void *context), void *context)
{
    *workers = (struct workers){{work, context, WORKERS_MAX}, PTHREAD_MUTEX_INITIALIZER};
    LOCKED(&workers->lock);
    return pool_summon(&workers->pool);
}

void workers_begin_job(struct workers *workers)
{
    LOCKED(&workers->lock);
    if (--workers->pool.idle == 0)
        (void)pool_summon(&workers->pool);
}

bool workers_end_job(struct workers *workers)
{
    LOCKED(&workers->lock);
    struct pool *pool = &workers->pool;
    pool->workers -= !has_stepped_aside;
    has_stepped_aside = false;
    if (pool->idle >= WORKERS_MAX_IDLE || pool->workers >= WORKERS_MAX)
        return false;
    pool->workers++;
    pool->idle++;
    return true;
}

bool workers_step_aside(struct workers *workers)
{
    LOCKED(&workers->lock);
    workers->pool.workers -= !has_stepped_aside;
    has_stepped_aside = true;
    if (!workers->pool.idle)
        (void)pool_summon(&workers->pool);
    return workers->pool.workers > 0;
}
