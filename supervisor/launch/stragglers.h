/* The processes that are still running when the command has ended. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/core/session.h"

enum {
    /* How long they get to finish by themselves, and then to act on SIGTERM. */
    STRAGGLERS_FINISH_MILLISECONDS = 1000,
    STRAGGLERS_TERMINATE_MILLISECONDS = 2000,
};

/* A zeroed set is empty and ready. */
struct stragglers {
    struct map terminated; /* program name to a count of processes */
    struct map killed;
};

/* Whether the supervisor has any child left. Costs one system call. */
bool stragglers_remain(void);

/* Sends each one SIGTERM or SIGKILL, and notes its name. */
void stragglers_signal(struct stragglers *stragglers, const struct session *session, int signal);

/* Prints one line that names them, if any were signalled, and frees the set. */
void stragglers_report(struct stragglers *stragglers, const struct session *session);
