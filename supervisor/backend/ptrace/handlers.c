/* The threads that run handlers, and their side of the exchange with the tracing thread. */
#include "supervisor/backend/ptrace/internal.h"
#include "supervisor/core/status.h"

#include <sys/eventfd.h>

/* By id, since a copy of a call may outlive its handler. */
static int confirm(struct call *call)
{
    struct tracer *tracer = call->channel;
    LOCKED(&tracer->lock);
    const struct held *held = held_find(tracer, call->tid);
    return held && held->call.id == call->id ? 0 : -ESRCH;
}

static bool is_stopping(struct tracer *tracer, pid_t pid)
{
    LOCKED(&tracer->lock);
    MAP_FOREACH(thread, &tracer->stopped)
        if (*(pid_t *)thread.value == pid)
            return true;
    return false;
}

/*
 * A traced thread is sent even the signals that it ignores. A group stop is not complete, and the
 * parent does not hear of it, until every thread has joined.
 */
static bool has_signal(struct call *call)
{
    struct process_status status;
    return status_read(call->session->host->proc_fd, call->tid, &status) == 0 &&
           ((status.pending & ~status.blocked & ~status.ignored) ||
            is_stopping(call->channel, status.pid));
}

/* Returns whether the tracing thread must be woken, which is best done without the lock. */
static bool request(struct tracer *tracer, struct held *held)
{
    if (held->is_over)
        return false;
    bool is_first = STAILQ_EMPTY(&tracer->requests);
    held->is_queued = true;
    STAILQ_INSERT_TAIL(&tracer->requests, held, link);
    return is_first;
}

int handlers_run_steps(struct call *call, struct step *steps, size_t count)
{
    struct tracer *tracer = call->channel;
    struct held *held = held_of(call);
    pthread_mutex_lock(&tracer->lock);
    held->steps = steps;
    held->step_count = count;
    bool must_wake = request(tracer, held);
    pthread_mutex_unlock(&tracer->lock);
    if (must_wake)
        eventfd_write(tracer->requests_fd, 1);

    LOCKED(&tracer->lock);
    while (held->step_count && !held->is_over)
        pthread_cond_wait(&held->steps_done, &tracer->lock);
    held->steps = NULL;
    return held->is_over ? -ESRCH : 0;
}

/* The worker counts as idle from here, so that the thread's next call starts no other. */
static void answer(struct call *call, long result)
{
    struct tracer *tracer = call->channel;
    struct held *held = held_of(call);
    pthread_mutex_lock(&tracer->lock);
    held->answer = result;
    held->is_answered = true;
    bool must_wake = request(tracer, held);
    held_free_if_done(held);
    tracer->pool.idle++;
    pthread_mutex_unlock(&tracer->lock);
    if (must_wake)
        eventfd_write(tracer->requests_fd, 1);
}

const struct backend tracer_backend = {confirm, install_fd, has_signal, answer,
                                       .close_range = install_close_range};

/* NULL if this worker is no longer needed. */
static struct held *next_call(struct tracer *tracer)
{
    LOCKED(&tracer->lock);
    for (tracer->pool.idle--; !tracer->waiting_calls; tracer->pool.idle--)
        if (!pool_park(&tracer->pool, &tracer->lock))
            return NULL;
    struct held *held = STAILQ_FIRST(&tracer->calls);
    STAILQ_REMOVE_HEAD(&tracer->calls, link);
    tracer->waiting_calls--;
    return held;
}

void *handlers_work(void *tracer)
{
    for (struct held *held; (held = next_call(tracer));)
        dispatch_call(&held->call);
    dispatch_leave();
    return NULL;
}

/* There is an idle worker for each waiting call, so a call that blocks delays no other. */
void handlers_add(struct tracer *tracer, struct held *held)
{
    STAILQ_INSERT_TAIL(&tracer->calls, held, link);
    int error = ++tracer->waiting_calls > tracer->pool.idle ? pool_summon(&tracer->pool) : 0;
    if (error < 0 && tracer->pool.workers == 0)
        session_fail(tracer->session, "cannot start a thread: %s", strerror(-error));
}
