/* What the files of this folder share. */
#pragma once

#include "policy/base/clock.h"
#include "supervisor/limits/limits.h"
#include "supervisor/limits/process_list.h"

/* The timeout, in microseconds. */
struct countdown {
    int64_t deadline;
    _Atomic int64_t stuck_after; /* when the keeper takes over; INT64_MAX during clean-up */
    atomic_bool has_said;        /* the line about the timeout has been printed */
};

/* It lies in memory that keeper and supervisor share. A part that is not needed is NULL. */
struct limits {
    struct countdown countdown;       /* zero without a timeout */
    _Atomic enum limit_kind ended_by; /* the first limit that ended the run, or LIMIT_COUNT */
    _Atomic int64_t used;             /* of that, at the time */
    _Atomic int64_t cpu_time;
    _Atomic int64_t peak_memory;
    struct cgroup *cgroup;

    /* These point into the supervisor's memory. */
    struct fork_counter *forks;
    struct cpu_meter *cpu;
    struct space *space;
    struct watcher *watcher;
};

static inline const struct limit *limits_get(const struct command *command, enum limit_kind kind)
{
    return &command->options->limits[kind];
}

/* Whether the run's CPU time, or its memory, is measured. */
static inline bool limits_are_following(const struct command *command, enum limit_kind kind)
{
    return limits_get(command, kind)->is_set || command->options->is_measured;
}

static inline bool limits_need_each_cpu_clock(const struct command *command)
{
    return limits_get(command, LIMIT_CPU)->is_set && !command->limits->cgroup;
}

static inline int64_t clock_us(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000;
}

/* limits.c: records that a limit ends the run, unless another has. */
void limits_end_run(struct command *command, enum limit_kind kind, int64_t used);

/* processes.c */
struct fork_counter *fork_counter_new(void);
uint64_t fork_counter_refusals(const struct fork_counter *forks);

/* memory.c: the bytes in use. Up to `exact_above`, it may return a higher estimate instead. */
int64_t memory_measure(const struct command *command, const struct process_list *processes,
                       int64_t exact_above);

/* watch.c. A check when a command has ended catches one that was quicker than a pause. */
int watcher_start(struct command *command);
void watcher_check_now(struct watcher *watcher);

/* A process is starting whose CPU time only its own clock will show, while it lives. */
void watcher_hurry(struct watcher *watcher);
