/* The session on the run's own terminal. Its leader stands in for a shell, so that ^Z works. */
#pragma once

#include "supervisor/core/options.h"

#include <sys/types.h>

/*
 * For a new process with every signal blocked. It becomes the leader, passes signals on, and stops
 * and ends as its child does. Returns in that child, the terminal's foreground job.
 */
int terminal_start_session(pid_t parent, int terminal, const struct run_options *options);

/* For a process that stays outside the run: closes its copies of descriptors meant for the run. */
void terminal_close_run_descriptors(const struct run_options *options);

/* Ends this process in the way that a wait status tells. */
__attribute__((noreturn)) void terminal_exit_like(int status);

/* Whether a descriptor is open on this process's controlling terminal. */
bool terminal_is_controlling(int fd);
