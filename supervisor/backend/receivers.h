/*
 * Decides how many workers wait on a seccomp listener. The kernel wakes all of them for each call,
 * so a lone caller is served by one worker. More join while calls overlap, when a handler is about
 * to block, and when a watchdog thread finds that a call is slow.
 */
#pragma once

#include "supervisor/core/command.h"
#include "supervisor/core/pool.h"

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
    bool watchdog_sleeps;
    pthread_cond_t watchdog_wanted;
};

/* Starts the watchdog and the first worker. Each worker runs `work` with the struct receivers. */
int receivers_start(struct command *command, void *(*work)(void *receivers));

/* A worker has received a call. */
void receivers_begin_call(struct receivers *it, pid_t caller);

/* Its handler is about to block for long, or has finished blocking. */
void receivers_note_block(struct receivers *it, bool blocks);

/* It has answered. Returns once it should receive again, or false if it should end. */
bool receivers_end_call(struct receivers *it);
