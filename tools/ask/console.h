/*
 * `--ask`. The run gets a terminal of its own, and the process that the user started copies between
 * that and the real one. While a question stands it copies nothing, so the run can neither write
 * over the question nor see or give the answer.
 */
#pragma once

#include "supervisor/core/options.h"

/* Where "always" is saved, or NULL if the user has no such place. */
struct console_settings {
    const char *path;
    bool is_in_use; /* by this run */
};

/*
 * Returns in a new process, which goes on to the run with a channel added to `options`. The calling
 * process exits with the run's status. With no terminal it only warns. Says why if it fails.
 */
int console_start(struct run_options *options, const struct console_settings *settings);
