/* The options of `stile run` for a program that drives it. See docs/results.md. */
#pragma once

#include "supervisor/core/options.h"
#include "tools/cli/options.h"

struct driver {
    const char *result_path; /* or NULL */
    bool dies_with_parent;
    int64_t kill_after;
    char stdout_path[32]; /* where standard output went, if it was taken from the command */
};

/* The target is a struct driver. */
extern const struct option_spec driver_option_specs[];

/* Call it before the options are parsed, so that a result can say what is wrong with them. */
void driver_keep_messages(void);

/* Opens the result, if one is wanted. Call it first, even if other options are wrong. */
int driver_open_result(struct driver *driver, struct run_options *options);

/* Checks the options against the others, and applies them. Says why if it cannot. */
int driver_apply(struct driver *driver, struct run_options *options);

/* Writes the result if no one has yet. Returns the status to exit with. */
int driver_finish(struct run_options *options, int status);
