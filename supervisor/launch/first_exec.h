/*
 * The supervisor's main thread is held in vfork until the command's first exec succeeds. With an
 * audit log that call is trapped, so a thread serves the new listener until then.
 */
#pragma once

#include "supervisor/core/command.h"

struct first_exec {
    struct command *command; /* NULL if no exec is trapped */
    pthread_t thread;
    int wake; /* an eventfd */
    /* For CLONE_CHILD_CLEARTID. The kernel clears it before the new program can make a call. */
    _Atomic pid_t is_pending;
};

/* Before the clone. */
int first_exec_begin(struct first_exec *first, struct command *command);

/* In the child, once it has made the listener. */
void first_exec_announce(struct first_exec *first, int listener);

/* After the clone, whatever came of it. */
void first_exec_end(struct first_exec *first);
