/* Verdicts on the process, or set of processes, that a call names. */
#pragma once

#include "supervisor/core/call.h"

/* Whether Landlock keeps the run's signals from other processes. */
bool target_signals_are_scoped(const struct call *call);

/* Records a refusal, and returns what the kernel gives for another user's process. */
int target_refuse(struct call *call, pid_t target);

/* 0 for a process or thread of the run; else -ESRCH, or -EPERM with the refusal recorded. */
int target_check(struct call *call, pid_t target);

/* Whether the leader of a process group is in the run, so that all its members are. */
bool target_group_is_own(struct call *call, pid_t group);

enum {
    TARGET_EVERY_GROUP = -1,
};

/*
 * Acts on each of the run's processes in a group, and on no other member. Returns 0 if any act
 * succeeded, else the last error, or that of a refusal if only outsiders are in the group.
 */
int target_each(struct call *call, pid_t group, int (*act)(struct call *call, pid_t pid));
