/*
 * Counts the relay's threads, and starts and retires them. A worker that has a job may wait for a
 * moment only while another is idle. One that must wait longer first steps aside.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    WORKERS_MAX = 32, /* not counting those that have stepped aside; further jobs take turns */
    WORKERS_MAX_IDLE = 8,
};

struct workers {
    void *(*body)(void *context);
    void *context;
    pthread_mutex_t lock;
    unsigned count;
    atomic_uint idle_count;
};

/* Starts the first worker. */
int workers_start(struct workers *workers);

/* Around each job. If `workers_end_job` returns false, the thread is not needed and must end. */
void workers_begin_job(struct workers *workers);
bool workers_end_job(struct workers *workers);

bool workers_have_idle(const struct workers *workers);

/* Until the end of its job, the caller may block. False if no other worker is left meanwhile. */
bool workers_step_aside(struct workers *workers);
