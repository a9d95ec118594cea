/* The thread that measures a run's CPU time, memory and files, and ends it when one is too much. */
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/cpu.h"
#include "supervisor/limits/internal.h"
#include "supervisor/limits/space.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/param.h>

/* Times are in microseconds. */
enum {
    /* The pause is the time in which the room that is left could be filled at these rates. */
    FAST_MEMORY_PER_MICROSECOND = 8 << 10,
    FAST_DISK_PER_MICROSECOND = 2 << 10,
    SHORTEST_PAUSE = 10000,
    USUAL_PAUSE = 100000,
    LONGEST_PAUSE = 250000,
    /* After a hurry, the clocks are read this often at first, and then ever more seldom. */
    SHORTEST_GLANCE_PAUSE = 1000,
    AGE_PER_GLANCE_PAUSE = 4,
    PAUSE_PER_EFFORT = 9, /* so that measuring takes a tenth of a core, up to the longest pause */
};

struct watcher {
    struct command *command;
    pthread_mutex_t lock; /* held for one pass */
    struct process_list processes;
    int64_t cores;
    int64_t pause;  /* the longest that is safe after this pass */
    int64_t effort; /* of the last pass */
    sem_t alarm;
    _Atomic int64_t hurried_at;
};

static int64_t limit_of(const struct watcher *watcher, enum limit_kind kind)
{
    const struct limit *limit = limits_get(watcher->command, kind);
    return limit->is_set ? limit->value : INT64_MAX;
}

static void judge(struct watcher *watcher, enum limit_kind kind, int64_t used, int64_t fastest_rate)
{
    int64_t room = limit_of(watcher, kind) - used;
    if (room < 0)
        limits_end_run(watcher->command, kind, used);
    watcher->pause = MIN(watcher->pause, room / fastest_rate);
}

static void check_cpu(struct watcher *watcher)
{
    struct limits *limits = watcher->command->limits;
    int64_t measured = cpu_meter_read(limits->cpu, watcher->command->session, &watcher->processes);
    int64_t exact = cgroup_cpu_time(limits->cgroup);
    limits->cpu_time = MAX(limits->cpu_time, MAX(measured, exact));
    judge(watcher, LIMIT_CPU, limits->cpu_time, watcher->cores);
}

static int check_memory(struct watcher *watcher)
{
    const struct command *command = watcher->command;
    struct limits *limits = command->limits;
    int64_t limit = limit_of(watcher, LIMIT_MEMORY);
    int64_t exact_above = command->options->is_measured ? MIN(limits->peak_memory, limit) : limit;
    int64_t used = memory_measure(command, &watcher->processes, exact_above);
    /* A process's share of a page changes as others come and go, so one pass can count it twice. */
    if (used > limit) {
        int error = process_list_update(&watcher->processes, command->session);
        if (error < 0)
            return error;
        used = memory_measure(command, &watcher->processes, exact_above);
    }
    if (used > exact_above)
        limits->peak_memory = MAX(limits->peak_memory, used);
    judge(watcher, LIMIT_MEMORY, used, FAST_MEMORY_PER_MICROSECOND);
    if (cgroup_ran_out_of_memory(limits->cgroup))
        limits_end_run(watcher->command, LIMIT_MEMORY, limit);
    return 0;
}

static int check_all(struct watcher *watcher)
{
    const struct command *command = watcher->command;
    struct limits *limits = command->limits;
    if (limits->space) {
        int64_t used = space_measure(limits->space);
        if (used < 0)
            return (int)used;
        judge(watcher, LIMIT_DISK, used, FAST_DISK_PER_MICROSECOND);
    }
    bool wants_memory = limits_are_following(command, LIMIT_MEMORY);
    if (!limits->cpu && !wants_memory)
        return 0;
    int error = process_list_update(&watcher->processes, command->session);
    if (error == 0 && limits->cpu)
        check_cpu(watcher);
    return error == 0 && wants_memory ? check_memory(watcher) : error;
}

/* Returns how long to pause. */
static int64_t make_pass(struct watcher *watcher)
{
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    watcher->pause = USUAL_PAUSE;
    int error = check_all(watcher);
    if (error < 0)
        session_fail(watcher->command->session, "cannot measure what the run uses: %s",
                     strerror(-error));
    int64_t effort = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / 1000;
    /* One costly pass, such as the first, does not lengthen the pause. */
    int64_t usual_effort = MIN(effort, watcher->effort);
    watcher->effort = effort;
    int64_t pause = MAX(watcher->pause, MAX(usual_effort * PAUSE_PER_EFFORT, SHORTEST_PAUSE));
    return MIN(pause, LONGEST_PAUSE);
}

static void sleep_until(struct watcher *watcher, int64_t next_pass)
{
    int64_t now = clock_us();
    int64_t pause = MAX((now - watcher->hurried_at) / AGE_PER_GLANCE_PAUSE, SHORTEST_GLANCE_PAUSE);
    int64_t until = watcher->hurried_at ? MIN(now + pause, next_pass) : next_pass;
    (void)sem_clockwait(&watcher->alarm, CLOCK_MONOTONIC,
                        &(struct timespec){until / 1000000, until % 1000000 * 1000});
}

static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    const struct command *command = watcher->command;
    for (int64_t next_pass = clock_us() + SHORTEST_PAUSE; !limits_have_ended_run(command);) {
        sleep_until(watcher, next_pass);
        LOCKED(&watcher->lock);
        if (command->session->ending || command->session->failed)
            return NULL;
        if (clock_us() >= next_pass) {
            int64_t pause = make_pass(watcher);
            next_pass = clock_us() + pause;
        } else if (watcher->hurried_at &&
                   process_list_update(&watcher->processes, command->session) == 0) {
            cpu_meter_glance(command->limits->cpu, &watcher->processes);
        }
    }
    kill(getpid(), SIGCHLD);
    return NULL;
}

void watcher_hurry(struct watcher *watcher)
{
    int64_t now = clock_us();
    if ((now - atomic_exchange(&watcher->hurried_at, now)) / AGE_PER_GLANCE_PAUSE >
        SHORTEST_GLANCE_PAUSE)
        sem_post(&watcher->alarm);
}

int watcher_start(struct command *command)
{
    struct watcher *watcher = NEW(struct watcher);
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    *watcher = (struct watcher){command, PTHREAD_MUTEX_INITIALIZER, .cores = MAX(cores, 1)};
    sem_init(&watcher->alarm, 0, 0);
    command->limits->watcher = watcher;
    return thread_start(watch, watcher);
}

void watcher_check_now(struct watcher *watcher)
{
    LOCKED(&watcher->lock);
    if (!watcher->command->session->failed)
        make_pass(watcher);
    if (limits_have_ended_run(watcher->command))
        kill(getpid(), SIGCHLD);
}
