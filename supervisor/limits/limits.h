/*
 * Holds a run to its limits of time, CPU, processes, memory, disk and file size: see
 * docs/bounds.md.
 */
#pragma once

#include "supervisor/core/call.h"

enum {
    LIMITS_STATUS_TIMEOUT = 124,
    /* For CPU time and disk too. It is as after the kernel's own SIGKILL for want of memory. */
    LIMITS_STATUS_MEMORY = 137,
    /* How long past the deadline the keeper lets the supervisor be stuck. */
    LIMITS_GRACE_MILLISECONDS = 2000,
};

/*
 * In the keeper, before there is a supervisor: starts the clock, and makes the cgroup. Says why if
 * it cannot.
 */
int limits_new(struct command *command);
void limits_free(struct command *command);

/* In the keeper, once the supervisor is forked: no later child shares the clock. */
void limits_keep_private(const struct command *command);

/* In the supervisor, before the command starts and while it has the command's descriptors. */
void limits_prepare(struct command *command);

/* In a named session, before a command gets these descriptors. */
void limits_note_inherited(const struct command *command, const int *fds, size_t count);

/* In a named session, once a command has ended: measures, and says whether the session must end. */
bool limits_judge_job(const struct command *command, int64_t cpu_microseconds);

/* Whether the filter must trap the start and the end of each process. */
bool limits_count_processes(const struct command *command);

/* In the command's process, before its filter is installed. */
int limits_confine(const struct command *command);

/* In the supervisor, once the command has started. */
int limits_start(struct command *command);

/* Milliseconds to the deadline, as poll takes them: -1 if there is none. */
int limits_time_left(const struct command *command);

/* The same as a time of clock_ms: INT64_MAX if there is none. */
int64_t limits_deadline(const struct command *command);

/* Whether the tree must end now. SIGCHLD is raised when a measurement makes this true. */
bool limits_are_exceeded(struct command *command);

/* Makes the timeout the run's ending, unless another limit already is. */
void limits_time_out(struct command *command);

/* Whether a limit has been found exceeded. It does not look at the clock again. */
bool limits_have_ended_run(const struct command *command);

/*
 * Call it when the tree has ended and no call is in progress. From then until limits_finish, the
 * keeper waits for the supervisor's clean-up, however long that takes.
 */
void limits_settle(struct command *command);

/* Says which limits were met. Returns the status of the run, given that of the command. */
int limits_finish(struct command *command, int status);

/* What a run used, and which limit ended it. */
struct limits_outcome {
    const char *reason; /* "timeout", "cpu", "memory" or "disk"; NULL if no limit ended the run */
    int64_t cpu_microseconds;
    int64_t peak_memory; /* in bytes */
};

/*
 * In the supervisor after limits_settle, or in the keeper once it has reaped the supervisor.
 * Without a limit on CPU or memory, `is_measured` in the command's options makes it more complete.
 */
struct limits_outcome limits_outcome(const struct command *command);

/* In the keeper: milliseconds to wait before asking again; 0 if the supervisor is stuck. */
int limits_patience(const struct command *command);

/* In the keeper: ends a stuck supervisor and the tree, reports in its place, returns the status. */
int limits_take_over(struct command *command, pid_t supervisor, bool has_other_children);

call_handler limits_fork, limits_exit, limits_allocate;
