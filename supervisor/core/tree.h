/* Which processes belong to the run: the descendants of the supervisor, which reaps orphans. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/core/session.h"
#include "supervisor/core/status.h"

/*
 * A named session's starter and its children, the leaders, are stile's own. They count as outside
 * the run, so that `pkill stile` or `kill -1` in one command does not break the others.
 */
bool tree_is_own(const struct session *session, const struct process_status *status);

/* The leader of the running command that a process or thread descends from, or 0. */
pid_t tree_leader_of(const struct session *session, pid_t pid);

/* Signals each living process below a leader once. */
void tree_signal_job(const struct session *session, pid_t leader, int signal);

/* Kills all that descends from a leader. */
void tree_end_job(const struct session *session, pid_t leader);

/* 1 if a process or thread is in the run, 0 if it is outside, -ESRCH if there is none. */
int tree_contains(const struct session *session, pid_t pid);

/*
 * As tree_contains, for changing a process's memory or taking its descriptors. Until a leader's
 * child execs, it shares the leader's memory and socket, and still has the starter's name.
 */
#define TREE_STARTER_NAME "stile-starter"
int tree_may_control(const struct session *session, pid_t pid);

/* Visits the run's processes, parents first. Stops and returns true when a visitor does. */
bool tree_any(const struct session *session, bool (*visit)(pid_t pid, void *context),
              void *context);

/* Signals each living process of the run once. `names` maps program names to a size_t count. */
void tree_signal(const struct session *session, int signal, struct map *names);

/*
 * Kills and reaps every confined descendant of this process, which must be their subreaper. With
 * `has_other_children`, children that are not confined are left alone and not waited for.
 */
void tree_end(int proc_fd, bool has_other_children);

/* The same, but gives up on processes that have not died after about this time. */
void tree_end_within(int proc_fd, bool has_other_children, int milliseconds);
