/*
 * The limit on processes, where a thread counts as one. Each fork is trapped, but the kernel does
 * not say when a fork has finished or a process has exited. So this keeps an upper bound on their
 * number, and counts the processes again whenever that bound reaches the limit.
 */
#include "arch/abi.h"
#include "supervisor/core/status.h"
#include "supervisor/limits/internal.h"
#include "supervisor/limits/process_list.h"
#include "supervisor/process/handlers.h"

#include <sched.h>
#include <signal.h>

enum {
    RECOUNT_MICROSECONDS = 1000,
    MAX_WAIT_MICROSECONDS = 2000000, /* for other forks to finish; then it is refused */
    LONGEST_FORK_TICKS = 10,         /* of processor time, in hundredths of a second */
    STAT_STATE = 3,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    NOT_SEEN = -1,
};

/* A thread whose fork was allowed, and whose child may not exist yet. */
struct pending_fork {
    pid_t tid;
    int64_t ticks; /* when it was first looked at */
};

struct fork_counter {
    pthread_mutex_t lock;
    struct process_list processes;
    int64_t counted; /* the threads of those */
    int64_t at_most;
    ARRAY(struct pending_fork) pending; /* no more than at_most */
    _Atomic uint64_t refusals;
};

struct fork_counter *fork_counter_new(void)
{
    struct fork_counter *forks = NEW(struct fork_counter);
    pthread_mutex_init(&forks->lock, NULL);
    forks->at_most = 1;
    return forks;
}

uint64_t fork_counter_refusals(const struct fork_counter *forks)
{
    return forks->refusals;
}

/*
 * procfs names the call that a thread sleeps in. If the thread is running, its fork is taken to be
 * over once it has used more processor time than any fork would.
 */
static bool has_finished(const struct session *session, struct pending_fork *pending)
{
    AUTO_BUFFER struct buffer text = {0};
    int error = proc_read(session, pending->tid, "syscall", &text);
    if (error == 0 && buffer_text(&text)[0] != 'r') {
        long number = strtol(buffer_text(&text), NULL, 10);
        return number < 0 || (number != __NR_clone && number != __NR_fork && number != __NR_vfork);
    }
    if ((error = proc_read(session, pending->tid, "stat", &text)) < 0)
        return error == -ESRCH;
    if (*proc_stat_field(&text, STAT_STATE) == 'Z')
        return true;
    int64_t ticks = strtoll(proc_stat_field(&text, STAT_USER_TIME), NULL, 10) +
                    strtoll(proc_stat_field(&text, STAT_SYSTEM_TIME), NULL, 10);
    if (pending->ticks == NOT_SEEN)
        pending->ticks = ticks;
    return ticks - pending->ticks >= LONGEST_FORK_TICKS;
}

static void drop_pending(struct fork_counter *forks, size_t index)
{
    forks->pending.items[index] = forks->pending.items[--forks->pending.count];
}

static int64_t count_threads(const struct session *session, const struct process_list *processes)
{
    AUTO_BUFFER struct buffer stat = {0};
    int64_t count = 0;
    for (size_t i = 0; i < processes->members.count; i++) {
        int error = proc_read(session, processes->members.items[i], "stat", &stat);
        count +=
            error == 0 ? strtoll(proc_stat_field(&stat, STAT_THREADS), NULL, 10) : error != -ESRCH;
    }
    return count;
}

/* Finished forks are dropped first, so that their children are in the list made afterwards. */
static int recount(struct fork_counter *forks, const struct session *session)
{
    for (size_t i = forks->pending.count; i-- > 0;)
        if (has_finished(session, &forks->pending.items[i]))
            drop_pending(forks, i);
    int error = process_list_update(&forks->processes, session);
    if (error < 0)
        return error;
    forks->counted = count_threads(session, &forks->processes);
    forks->at_most = forks->counted + (int64_t)forks->pending.count;
    return 0;
}

/* -EAGAIN if the run is full, -EBUSY if that depends on forks that are under way. */
static int admit(struct fork_counter *forks, const struct command *command, pid_t tid)
{
    const struct session *session = command->session;
    int64_t limit = limits_get(command, LIMIT_PROCESSES)->value;
    LOCKED(&forks->lock);
    for (size_t i = forks->pending.count; i-- > 0;)
        if (forks->pending.items[i].tid == tid)
            drop_pending(forks, i);
    if (forks->at_most >= limit && (session->ending || recount(forks, session) < 0))
        return -EAGAIN;
    if (forks->at_most >= limit)
        return forks->counted >= limit ? -EAGAIN : -EBUSY;
    forks->at_most++;
    *ARRAY_ADD(forks->pending) = (struct pending_fork){tid, NOT_SEEN};
    return 0;
}

static bool leaves_children_uncounted(const struct call *call)
{
    AUTO_BUFFER struct buffer status = {0};
    if (call->command->shuns_zombies || proc_read(call->session, call->tid, "status", &status) < 0)
        return true;
    return strtoull(status_field(buffer_text(&status), "SigIgn") ?: "", NULL, 16) >> (SIGCHLD - 1) &
           1;
}

/* The verdict does not depend on the caller's memory, so the kernel may run the call. */
long limits_fork(struct call *call)
{
    struct fork_counter *forks = call->command->limits->forks;
    if (call->tid == call->session->starter)
        return CALL_CONTINUE;
    int64_t give_up = clock_us() + MAX_WAIT_MICROSECONDS;
    int error = 0;
    while (forks && (error = admit(forks, call->command, call->tid)) == -EBUSY &&
           clock_us() < give_up)
        usleep(RECOUNT_MICROSECONDS);
    if (error < 0) {
        forks->refusals++;
        return -EAGAIN;
    }
    uint64_t flags = call->number == __NR_clone ? call->args[0] : 0;
    if (flags & CLONE_THREAD)
        return CALL_CONTINUE;
    if (limits_need_each_cpu_clock(call->command) && leaves_children_uncounted(call))
        watcher_hurry(call->command->limits->watcher);
    return flags & CLONE_FILES ? process_note_shared_fds(call) : CALL_CONTINUE;
}
