/*
 * `--ask`. The run gets a pseudo-terminal, and the process that the user started copies between
 * that and the real terminal. It stops copying while a question is shown, so the run cannot write
 * over the question, nor see or give the answer.
 */
#pragma once

#include "supervisor/core/options.h"

/*
 * Forks, and returns in a new process, which starts the run with a channel added to `options`. The
 * caller's process exits with the run's status. Only warns if there is no terminal. Prints any
 * error. The answer "always" is saved in `settings_path`, which may be NULL; `uses_settings` says
 * whether this run reads that file.
 */
int console_start(struct run_options *options, const char *settings_path, bool uses_settings);

/*
 * The same without questions, for a command in a named session, which cannot share the client's
 * terminal. Does nothing unless a standard descriptor is open on that.
 */
int console_lend_terminal(struct run_options *options);
