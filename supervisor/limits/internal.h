/* What the parts of the bounds share. */
#pragma once

#include "supervisor/limits/limits.h"

#include <time.h>

/* In memory that keeper and supervisor share. */
struct countdown {
    int64_t deadline;
    _Atomic int64_t stuck_after; /* INT64_MAX while the supervisor tidies up */
    atomic_bool has_said;        /* why the run ended */
};

struct limits {
    struct countdown *countdown; /* NULL without a timeout */
    struct gate *gate;           /* NULL without a limit on processes */
    atomic_int status;           /* of the first bound that ended the run, or 0 */
    _Atomic int64_t memory_used; /* when that was the bound */
};

static inline const struct limit *limits_get(const struct command *command, enum limit_kind kind)
{
    return &command->options->limits[kind];
}

/* Microseconds. */
static inline int64_t limits_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* gate.c */
struct gate *gate_new(void);
uint64_t gate_refusals(const struct gate *gate);

/* memory.c: the thread that ends the run when it holds too much. */
void *memory_watch(void *argument);
