/* Memory that is a file or a System V segment, and so stays in use when nothing maps it. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/core/session.h"

/* With the first field set and the rest zeroed, it is empty and ready. */
struct shared_memory {
    struct space *space; /* has the files on tmpfs; or NULL */
    struct map files;    /* by device and inode, so that each counts once */
    int64_t bytes;
};

void shared_memory_free(struct shared_memory *shared);

/* Adds the run's segments, and its files on tmpfs. */
void shared_memory_add_named(struct shared_memory *shared, const struct session *session);

/* Adds the files in memory that have no name, such as memfds, and that a process holds open. */
void shared_memory_add_open(struct shared_memory *shared, const struct session *session, pid_t pid);

/* The bytes of a process's proportional share that `shared` counts already. */
int64_t shared_memory_mapped_by(const struct shared_memory *shared, const struct session *session,
                                pid_t pid);
