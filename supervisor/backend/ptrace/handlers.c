/* The threads that run handlers, and their side of the exchange with the tracing thread. */
#include "supervisor/backend/ptrace/internal.h"
#include "supervisor/core/status.h"

#include <sys/eventfd.h>

/* Looks the call up by its id, since a copy of a call may outlive its handler. */
static int confirm(struct call *call)
{
    struct tracer *tracer = call->channel;
    LOCKED(&tracer->lock);
    const struct stopped_call *stopped = stopped_find(tracer, call->tid);
    return stopped && stopped->call.id == call->id ? 0 : -ESRCH;
}

static bool is_stopping(struct tracer *tracer, pid_t pid)
{
    LOCKED(&tracer->lock);
    MAP_FOREACH(thread, &tracer->group_stopped)
        if (*(pid_t *)thread.value == pid)
            return true;
    return false;
}

/*
 * Ignored signals are left out, since a traced thread is sent those too. A group stop counts as a
 * signal: it is not complete, and the parent does not hear of it, until every thread has joined.
 */
static bool has_signal(struct call *call)
{
    struct process_status status;
    return status_read(call->session->host->proc_fd, call->tid, &status) == 0 &&
           ((status.pending & ~status.blocked & ~status.ignored) ||
            is_stopping(call->channel, status.pid));
}

/* Queues the call for the tracing thread, which is woken only after the lock is released. */
static void request_and_unlock(struct tracer *tracer, struct stopped_call *stopped)
{
    bool must_wake = !stopped->is_over && STAILQ_EMPTY(&tracer->requests);
    if (!stopped->is_over) {
        stopped->is_queued = true;
        STAILQ_INSERT_TAIL(&tracer->requests, stopped, link);
    }
    stopped_free_if_done(stopped);
    pthread_mutex_unlock(&tracer->lock);
    if (must_wake)
        eventfd_write(tracer->requests_fd, 1);
}

int handlers_run_steps(struct call *call, struct step *steps, size_t count)
{
    struct tracer *tracer = call->channel;
    struct stopped_call *stopped = stopped_of(call);
    pthread_mutex_lock(&tracer->lock);
    stopped->steps = steps;
    stopped->step_count = count;
    request_and_unlock(tracer, stopped);

    LOCKED(&tracer->lock);
    while (stopped->step_count && !stopped->is_over)
        pthread_cond_wait(&stopped->steps_done, &tracer->lock);
    stopped->steps = NULL;
    return stopped->is_over ? -ESRCH : 0;
}

/* The worker counts as idle from here on, so that the caller's next call summons no other. */
static void answer(struct call *call, long result)
{
    struct tracer *tracer = call->channel;
    struct stopped_call *stopped = stopped_of(call);
    pthread_mutex_lock(&tracer->lock);
    stopped->answer = result;
    stopped->is_answered = true;
    tracer->pool.idle++;
    request_and_unlock(tracer, stopped);
}

const struct backend tracer_backend = {confirm, install_fd, has_signal, answer,
                                       .close_range = install_close_range};

/* NULL if this worker is no longer needed. */
static struct stopped_call *next_call(struct tracer *tracer)
{
    LOCKED(&tracer->lock);
    for (tracer->pool.idle--; !tracer->waiting_calls; tracer->pool.idle--)
        if (!pool_park(&tracer->pool, &tracer->lock))
            return NULL;
    struct stopped_call *stopped = STAILQ_FIRST(&tracer->calls);
    STAILQ_REMOVE_HEAD(&tracer->calls, link);
    tracer->waiting_calls--;
    return stopped;
}

void *handlers_work(void *tracer)
{
    for (struct stopped_call *stopped; (stopped = next_call(tracer));)
        dispatch_call(&stopped->call);
    dispatch_leave();
    return NULL;
}

/* There is an idle worker for each waiting call, so a call that blocks delays no other. */
void handlers_add(struct tracer *tracer, struct stopped_call *stopped)
{
    STAILQ_INSERT_TAIL(&tracer->calls, stopped, link);
    int error = ++tracer->waiting_calls > tracer->pool.idle ? pool_summon(&tracer->pool) : 0;
    if (error < 0 && tracer->pool.workers == 0)
        session_fail(tracer->session, "cannot start a thread: %s", strerror(-error));
}
