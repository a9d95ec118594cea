/*
 * The relay's rule for its worker pool: keep one worker idle. A busy worker may wait for a moment
 * only while another is idle. Before a longer wait it steps aside, and then no longer counts.
 */
#pragma once

#include "supervisor/core/pool.h"

enum {
    WORKERS_MAX = 32, /* not counting those that have stepped aside; further jobs take turns */
    WORKERS_MAX_IDLE = 8,
};

struct workers {
    struct pool pool;
    pthread_mutex_t lock;
};

/* Starts the first worker. */
int workers_start(struct workers *workers, void *(*work)(void *context), void *context);

/* Around each job. If `workers_end_job` returns false, the thread is not needed and must end. */
void workers_begin_job(struct workers *workers);
bool workers_end_job(struct workers *workers);

/* Until the end of its job, the caller may block. False if no other worker is left meanwhile. */
bool workers_step_aside(struct workers *workers);
