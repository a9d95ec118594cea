/* What the files of this folder share. */
#pragma once

#include "policy/base/clock.h"
#include "supervisor/limits/limits.h"

/* The timeout, in microseconds. It lies in memory that keeper and supervisor share. */
struct countdown {
    int64_t deadline;
    _Atomic int64_t stuck_after; /* when the keeper takes over; INT64_MAX during clean-up */
    atomic_bool has_said;        /* the line about the timeout has been printed */
};

struct limits {
    struct countdown *countdown; /* NULL without a timeout */
    struct fork_counter *forks;  /* NULL without a limit on processes */
    atomic_int status;           /* of the first limit that ended the run, or 0 */
    _Atomic int64_t memory_used; /* when that was the limit */
};

static inline const struct limit *limits_get(const struct command *command, enum limit_kind kind)
{
    return &command->options->limits[kind];
}

static inline int64_t clock_us(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000;
}

/* processes.c */
struct fork_counter *fork_counter_new(void);
uint64_t fork_counter_refusals(const struct fork_counter *forks);

/* memory.c: the thread that ends the run when it holds too much. */
void *memory_watch(void *argument);
