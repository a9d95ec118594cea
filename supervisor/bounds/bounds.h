/* Holds a run to its limits of time, processes, memory and file size: see docs/bounds.md. */
#pragma once

#include "supervisor/call.h"

enum {
    BOUNDS_STATUS_TIMEOUT = 124,
    BOUNDS_STATUS_MEMORY = 137, /* as after the kernel's own SIGKILL for want of memory */
    /* How long past the deadline the keeper lets the supervisor be stuck. */
    BOUNDS_GRACE_MILLISECONDS = 2000,
};

/* In the keeper, before there is a supervisor: starts the clock. Says why if it cannot. */
int bounds_new(struct run *run);
void bounds_free(struct run *run);

/* In the keeper, once the supervisor is forked: no later child shares the clock. */
void bounds_keep_private(const struct run *run);

/* In the command's process, before its filter is installed. */
int bounds_confine(const struct run *run);

/* In the supervisor, once the command has started. */
int bounds_start(struct run *run);

/* Milliseconds to the deadline, as poll takes them: -1 if there is none. */
int bounds_time_left(const struct run *run);

/* Whether the tree must end now. SIGCHLD is raised when memory makes this true. */
bool bounds_are_exceeded(struct run *run);

/* Whether one has been found exceeded. Unlike the above, it does not look at the clock. */
bool bounds_have_ended_run(const struct run *run);

/*
 * The tree has ended and no call is in progress. The keeper waits for the tidying that follows,
 * however long it takes, until bounds_finish.
 */
void bounds_settle(struct run *run);

/* Says which bounds were met, and returns the status of the run in place of the command's. */
int bounds_finish(struct run *run, int status);

/* In the keeper: how long to wait for the supervisor before asking again. 0 if it is stuck. */
int bounds_patience(const struct run *run);

/* In the keeper: ends a stuck supervisor and the tree, reports in its place, returns the status. */
int bounds_take_over(struct run *run, pid_t supervisor, bool has_other_children);

call_handler bounds_fork, bounds_insert_range;
