/*
 * The two Landlock domains. They are the second line: a call that the filter missed, or a mistake
 * in the supervisor, still cannot go beyond them.
 */
#pragma once

#include "supervisor/core/command.h"

/* Plans the spares (fs/spares.h), if the run can use them. Both domains depend on the plan. */
void domain_plan_spares(struct session *session);

/* Confines this process's writes to the grants' folders, and to `undo_store` (or -1). */
int domain_enter_outer(const struct command *command, int undo_store);

/* Whether a named session's domain has room for a grant that comes later. */
bool domain_has_room(const void *session, const char *path);

/*
 * Returns the ruleset for the command: the read rules, and next to no other right. Sets
 * session->supervised_reads if those rules cannot be fixed on inodes now.
 */
int domain_build_inner(const struct command *command);
