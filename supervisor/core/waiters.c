#include "supervisor/core/waiters.h"

#include "supervisor/core/backend.h"

#include <signal.h>
#include <sys/queue.h>

enum {
    CHECK_MICROSECONDS = 5000,
    /* Checks get rarer as waiters are added, so that checking never occupies a core. */
    EXTRA_MICROSECONDS_EACH = 250,
};

#define WAKE_SIGNAL SIGRTMAX

struct waiter {
    LIST_ENTRY(waiter) link;
    struct call *call;
    pthread_t thread;
    atomic_bool cancelled;
};

struct waiters {
    pthread_mutex_t lock;
    pthread_cond_t arrived;
    LIST_HEAD(, waiter) list;
    unsigned count;
    bool watching;
};

static void wake(int number)
{
    (void)number;
}

struct waiters *waiters_new(void)
{
    struct waiters *waiters = NEW(struct waiters);
    pthread_mutex_init(&waiters->lock, NULL);
    pthread_cond_init(&waiters->arrived, NULL);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = wake}, NULL);
    return waiters;
}

/* Returns how many waiters there are, once there is one. */
static unsigned await_waiter(struct waiters *waiters)
{
    LOCKED(&waiters->lock);
    while (!waiters->count)
        pthread_cond_wait(&waiters->arrived, &waiters->lock);
    return waiters->count;
}

static void check_callers(struct waiters *waiters)
{
    LOCKED(&waiters->lock);
    for (struct waiter *it = LIST_FIRST(&waiters->list); it; it = LIST_NEXT(it, link)) {
        if (it->call->backend->has_signal(it->call) || it->call->backend->confirm(it->call) < 0)
            it->cancelled = true;
        /* Sent at every check, because one can land just before the handler starts to wait. */
        if (it->cancelled)
            pthread_kill(it->thread, WAKE_SIGNAL);
    }
}

/* Sleeps first, because most waits end before a check would be worth its cost. */
static void *watch(void *waiters)
{
    for (;;) {
        usleep(CHECK_MICROSECONDS + EXTRA_MICROSECONDS_EACH * await_waiter(waiters));
        check_callers(waiters);
    }
    return NULL;
}

static int enter(struct waiters *waiters, struct waiter *waiter)
{
    LOCKED(&waiters->lock);
    if (waiters->count >= WAITERS_MAX)
        return -ENOSPC;
    if (!waiters->watching && thread_start(watch, waiters))
        return -EAGAIN;
    waiters->watching = true;
    LIST_INSERT_HEAD(&waiters->list, waiter, link);
    waiters->count++;
    pthread_cond_signal(&waiters->arrived);
    return 0;
}

static void leave(struct waiters *waiters, struct waiter *waiter)
{
    LOCKED(&waiters->lock);
    LIST_REMOVE(waiter, link);
    waiters->count--;
}

long call_block_by_chance(struct call *call, long (*wait)(void *), void *argument)
{
    struct waiter waiter = {.call = call, .thread = pthread_self()};
    long result = enter(call->session->waiters, &waiter);
    if (result == -ENOSPC)
        session_note_cap(call->session, WAITERS_MAX, "calls that wait at once");
    if (result < 0)
        return -EAGAIN;

    stats_enter(call->timing, STAGE_ACT);
    sigset_t wake_signal;
    sigemptyset(&wake_signal);
    sigaddset(&wake_signal, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &wake_signal, NULL);
    do
        result = wait(argument);
    while (result == -EINTR && !waiter.cancelled);
    leave(call->session->waiters, &waiter);
    pthread_sigmask(SIG_BLOCK, &wake_signal, NULL);
    return result == -EINTR ? CALL_INTERRUPTED : result;
}

long call_block(struct call *call, long (*wait)(void *), void *argument)
{
    void (*note_block)(struct call *, bool) = call->backend->note_block;
    if (note_block)
        note_block(call, true);
    long result = call_block_by_chance(call, wait, argument);
    if (note_block)
        note_block(call, false);
    return result;
}
