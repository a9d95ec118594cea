/*
 * `--ask`. The run gets a terminal of its own, and the process that the user started copies between
 * that and the real one. While a question stands it copies nothing, so the run can neither write
 * over the question nor see or give the answer.
 */
#pragma once

#include "supervisor/core/options.h"

/*
 * Returns in a new process, which goes on to the run with a channel added to `options`. The calling
 * process exits with the run's status. With no terminal it only warns. Says why if it fails.
 */
int console_start(struct run_options *options, const char *settings_path, bool uses_settings);
