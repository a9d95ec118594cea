#include "supervisor/relay/workers.h"

#include "policy/base/scope.h"
#include "supervisor/core/session.h"

static _Thread_local bool has_stepped_aside;

static int keep_one_idle(struct workers *workers)
{
    if (workers->idle_count > 0 || workers->count >= WORKERS_MAX)
        return 0;
    int error = thread_start(workers->body, workers->context);
    if (error == 0) {
        workers->count++;
        workers->idle_count++;
    }
    return error;
}

int workers_start(struct workers *workers)
{
    LOCKED(&workers->lock);
    return keep_one_idle(workers);
}

void workers_begin_job(struct workers *workers)
{
    LOCKED(&workers->lock);
    workers->idle_count--;
    (void)keep_one_idle(workers); /* with fewer threads, jobs only take turns sooner */
}

bool workers_end_job(struct workers *workers)
{
    LOCKED(&workers->lock);
    if (!has_stepped_aside)
        workers->count--;
    has_stepped_aside = false;
    if (workers->idle_count >= WORKERS_MAX_IDLE || workers->count >= WORKERS_MAX)
        return false;
    workers->count++;
    workers->idle_count++;
    return true;
}

bool workers_have_idle(const struct workers *workers)
{
    return workers->idle_count > 0;
}

bool workers_step_aside(struct workers *workers)
{
    LOCKED(&workers->lock);
    if (!has_stepped_aside)
        workers->count--;
    has_stepped_aside = true;
    (void)keep_one_idle(workers);
    return workers->count > 0;
}
