/* The processes that are still running when the command has ended. */
#pragma once

#include "policy/base/map.h"

enum {
    /* How long they get to finish by themselves, and then to act on SIGTERM. */
    STRAGGLERS_FINISH_MILLISECONDS = 1000,
    STRAGGLERS_TERMINATE_MILLISECONDS = 2000,
};

/* Whether the supervisor has any child left. Costs one system call. */
bool stragglers_remain(void);

/* Prints one line that names them, if there were any. The maps are those of tree_signal. */
void stragglers_report(const struct map *terminated, const struct map *killed);
