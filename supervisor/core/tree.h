/* Which processes belong to the run: the descendants of the supervisor, which reaps orphans. */
#pragma once

#include "supervisor/core/session.h"

/* 1 if a process or thread is in the run, 0 if it is outside, -ESRCH if there is none. */
int tree_contains(const struct session *session, pid_t pid);

/* Visits the run's processes, parents first, until a visitor returns true; returns whether one did.
 */
bool tree_any(const struct session *session, bool (*visit)(pid_t pid, void *context),
              void *context);

/* Signals each living process of the run once, and tells `note` its name. */
void tree_signal(const struct session *session, int signal,
                 void (*note)(const char *name, void *context), void *context);

/*
 * Kills and reaps every confined descendant of this process, which must be their subreaper. With
 * `has_other_children`, children that are not confined are left alone and not waited for.
 */
void tree_end(int proc_fd, bool has_other_children);

/* The same, but leaves behind what the kernel has not let die in about this time. */
void tree_end_within(int proc_fd, bool has_other_children, int milliseconds);
