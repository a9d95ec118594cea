/*
 * The seccomp user notification backend. A call is handled on the thread that received it.
 *
 * The kernel wakes every worker that waits on the listener for each call, so a lone caller is
 * served by one worker. More join while calls overlap, up to one for each core. Others join when a
 * handler is about to block, and when a watchdog thread finds that a call is slow.
 *
 * A lone caller and its worker take turns on one core. That would make busy callers queue for a
 * core while another is idle, so while calls overlap the scheduler places every thread as usual.
 */
#include "arch/abi.h"
#include "policy/base/clock.h"
#include "supervisor/backend/dispatch.h"
#include "supervisor/core/pool.h"
#include "supervisor/core/status.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

enum {
    MAX_RECEIVERS = 2,
    OVERLAP_NS = 100000,    /* calls of two threads this close may have queued */
    CROWDED_NS = 100000000, /* spans the time that a compiler works between its bursts of opens */
    STREAK_GAP_NS = 1000000,
    STREAK_CALLS = 64,
    WATCHDOG_MICROSECONDS = 2000,
    QUIET_CHECKS_BEFORE_SLEEP = 25,
};

struct receivers {
    struct command *command;
    struct pool pool; /* its idle workers are those that wait on the listener */
    pthread_mutex_t lock;
    unsigned cores;
    unsigned busy; /* workers with a call that is not known to block */

    uint64_t calls;
    uint64_t streak_began; /* the first of the last caller's calls in quick succession */
    pid_t last_caller;
    int64_t last_call_ns;
    int64_t crowded_until_ns; /* calls of different threads have overlapped recently */
    bool shares_core;         /* the listener has SYNC_WAKE_UP, if the kernel knows it */
    bool watchdog_sleeps;
    pthread_cond_t watchdog_wanted;
};

static int confirm(struct call *call)
{
    int result =
        TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id));
    return result < 0 ? -ESRCH : 0;
}

static int install_fd(struct call *call, int fd, int at, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {
        .id = call->id,
        .flags = at < 0 ? 0 : SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (uint32_t)fd,
        .newfd = at < 0 ? 0 : (uint32_t)at,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return errno_of(
        TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request)));
}

/*
 * A signal pending for the process may be meant for another thread, and CALL_INTERRUPTED would then
 * reach the program as errno 512. State D in procfs marks the thread that the kernel chose: it was
 * woken, found that its call had been received, and went back to sleep killably.
 */
static bool has_signal(struct call *call)
{
    struct process_status status;
    return status_read(call->session->host->proc_fd, call->tid, &status) == 0 &&
           status.state == 'D' && (status.pending & ~status.blocked);
}

static void answer(struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->id};
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int32_t)result;
    else
        response.val = result;
    /* This fails only if the caller has been killed. */
    (void)TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static void note_block(struct call *call, bool blocks)
{
    struct receivers *it = call->channel;
    LOCKED(&it->lock);
    it->busy += blocks ? -1 : 1;
    if (blocks && !it->pool.idle)
        (void)pool_summon(&it->pool);
}

static const struct backend notify_backend = {confirm, install_fd, has_signal, answer, note_block};

/* False once no process is left to make a call. */
static bool receive(const struct command *command, struct seccomp_notif *request)
{
    for (;;) {
        *request = (struct seccomp_notif){0};
        if (ioctl(command->listener, SECCOMP_IOCTL_NOTIF_RECV, request) == 0)
            return true;
        if (errno != ENOENT && errno != EINTR) {
            session_fail(command->session, "cannot receive calls: %s", strerror(errno));
            return false;
        }
        struct pollfd listener = {.fd = command->listener};
        if (poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP))
            return false;
    }
}

/* The flag only adds speed, and is absent before Linux 6.6. It is passed by value. */
static void share_core(struct receivers *it, bool shares)
{
    if (shares != it->shares_core && it->command->session->host->sync_wake_up)
        (void)ioctl(it->command->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                    shares ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0UL);
    it->shares_core = shares;
}

/* Returns whether a lone thread has been making calls in quick succession. */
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
    bool is_crowded = now < it->crowded_until_ns;
    share_core(it, !is_crowded);

    if (it->watchdog_sleeps) {
        it->watchdog_sleeps = false;
        pthread_cond_signal(&it->watchdog_wanted);
    }
    if (is_crowded && it->busy < it->cores && !it->pool.idle)
        (void)pool_summon(&it->pool);
    return !is_crowded && it->calls - it->streak_began >= STREAK_CALLS;
}

/* Returns once this worker should receive again, or false if it should end. */
static bool end_call(struct receivers *it)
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

static struct call call_of(struct command *command, const struct seccomp_notif *request,
                           struct receivers *receivers)
{
    struct call call = {
        .session = command->session,
        .command = command,
        .tid = (pid_t)request->pid,
        .number = request->data.nr,
        .backend = &notify_backend,
        .channel = receivers,
        .id = request->id,
    };
    memcpy(call.args, request->data.args, sizeof(call.args));
    return call;
}

void notify_serve_one(struct command *command)
{
    struct seccomp_notif request = {0};
    if (ioctl(command->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    struct call call = call_of(command, &request, NULL);
    dispatch_call(&call);
}

static void *work(void *receivers)
{
    struct command *command = ((struct receivers *)receivers)->command;
    for (struct seccomp_notif request; receive(command, &request);) {
        struct call call = call_of(command, &request, receivers);
        /*
         * Handing over a descriptor wakes the caller and then the worker, each on any idle core. A
         * worker tied to its core keeps its caches, and its answer draws the caller back.
         */
        thread_stay_on_core(count_call(receivers, call.tid));
        dispatch_call(&call);
        if (!end_call(receivers))
            break;
    }
    dispatch_leave();
    return NULL;
}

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

int notify_serve(struct command *command)
{
    static struct receivers it = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .watchdog_wanted = PTHREAD_COND_INITIALIZER};
    cpu_set_t cores;
    LOCKED(&it.lock);
    it.command = command;
    share_core(&it, true);
    it.pool = (struct pool){work, &it, DISPATCH_MAX_WORKERS, .wanted = PTHREAD_COND_INITIALIZER};
    it.cores = sched_getaffinity(0, sizeof(cores), &cores) ? CPU_SETSIZE : CPU_COUNT(&cores);
    return pool_summon(&it.pool) ?: thread_start(watchdog, &it);
}
