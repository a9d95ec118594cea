/*
 * The ptrace backend, for hosts where the only seccomp listener is taken. The supervisor's main
 * thread traces every thread of the run, and calls these functions. Handlers run on a worker pool.
 */
#pragma once

#include "supervisor/backend/dispatch.h"
#include "supervisor/filter/table.h"

#include <signal.h>

/* Call before the command's process is made. */
int tracer_new(struct command *command, struct tracer **tracer);

/* Call in the command's process, before its filter is installed. */
int tracer_prepare_child(const struct tracer *tracer);

/* Call there once it is installed. Names a trapped call that never reaches the tracer, or NULL. */
const char *tracer_find_unseen_call(unsigned modes);

/* Traces the command and all that it starts. They are killed if this thread ends. */
int tracer_attach(struct tracer *tracer);

/* Becomes readable when tracer_serve has work. */
int tracer_fd(const struct tracer *tracer);

/* Carries out what handlers have asked for. */
void tracer_serve(struct tracer *tracer);

/*
 * Handles one event of a child or tracee, and returns false if there was none. `info` gets what
 * waitid would have told a parent that did not trace; its si_pid is 0 if that is nothing.
 */
bool tracer_next(struct tracer *tracer, siginfo_t *info);

/* Fails every call that is being handled. The tree must be killed next. */
void tracer_stop(struct tracer *tracer);
