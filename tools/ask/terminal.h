/* The session on the run's terminal. Its leader does a shell's job control, so that ^Z works. */
#pragma once

#include "supervisor/core/options.h"

#include <sys/types.h>

/*
 * Call it in a new process with all signals blocked. That becomes the session leader, forwards
 * signals, and stops and ends when its child does. Returns in the child, the foreground job.
 */
int terminal_start_session(pid_t parent, int terminal, const struct run_options *options);

/* In its place, in the client of a named session. The command's leader there takes the terminal. */
int terminal_hand_on(pid_t parent, int terminal, struct run_options *options);

/* For a process that stays outside the run: closes its copies of descriptors meant for the run. */
void terminal_close_run_descriptors(const struct run_options *options);

/* Exits, or dies by a signal, as the process with this wait status did. */
__attribute__((noreturn)) void terminal_exit_like(int status);

/* Whether a descriptor is open on this process's controlling terminal. */
bool terminal_is_controlling(int fd);
