/*
 * The run's own cgroup, where one of version 2 is delegated to the user. It makes limits exact.
 * The supervisor measures all the same, so no limit depends on it. NULL stands for none.
 */
#pragma once

#include "supervisor/core/command.h"

struct cgroup;

/* In the keeper. It fails, and says why, only if the cgroup that $STILE_CGROUP names is no use. */
int cgroup_new(const struct command *command, struct cgroup **cgroup);

/* Removes the cgroup, which must be empty by now. */
void cgroup_free(struct cgroup *cgroup);

/* Moves the calling process into it. */
int cgroup_enter(const struct cgroup *cgroup);

/* The microseconds that all processes which were ever in it have used. */
int64_t cgroup_cpu_time(const struct cgroup *cgroup);

/* Whether the kernel has killed the run at its limit on memory. */
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);
