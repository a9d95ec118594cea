/*
 * What ends a command early, apart from its limits; and the outcome that its result is made from.
 */
#pragma once

#include "supervisor/core/command.h"
#include "supervisor/report/outcome.h"

/* The times of --kill-after, as clock_ms gives them. INT64_MAX is never. */
struct grace {
    int64_t milliseconds; /* 0 without that option */
    int64_t warn_at;      /* the timeout, at which every process gets SIGTERM */
    int64_t kill_at;      /* set once stile has been asked to end */
};

/* `deadline` is when every process is killed for the timeout, the grace included. */
struct grace grace_new(int64_t kill_after, int64_t deadline);

/* Call it for each signal that is passed on to the command. */
void grace_hear(struct grace *grace, int signal);

/* Whether the timeout has come. It is true only once. */
bool grace_must_warn(struct grace *grace);
bool grace_is_over(const struct grace *grace);

/* Milliseconds until the next of those times or `deadline`, as poll takes them. */
int grace_time_left(const struct grace *grace, int64_t deadline);

/* Adds to the outcome, unless that is NULL, what the run used and which limit ended it. */
void ending_note_usage(const struct command *command, struct outcome *outcome);
