/* Which processes the audit log knows, so that each is named with its parent before it is used. */
#pragma once

#include "policy/base/arena.h"
#include "supervisor/core/session.h"

/* A process that needs a `fork` record. */
struct birth {
    pid_t pid;
    pid_t parent;
};

struct births {
    ARRAY(struct birth) list; /* parents first */
};

struct lineage *lineage_new(void);
void lineage_free(struct lineage *lineage);

/*
 * Notes a living process of the run, and those of its ancestors that are not yet known. Returns
 * whether it is new. With `has_exec`, the caller introduces the process itself, by that record.
 * It takes no lock but its own.
 */
bool lineage_note(struct lineage *lineage, const struct session *session, pid_t pid, bool has_exec);

/* The births that have been noted since the last call. The caller frees the list. */
struct births lineage_take(struct lineage *lineage);
