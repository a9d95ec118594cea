/* Keeps what one git command replaces, so that all of it can be put back. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/fs/change.h"

#define BACKUP_CAPS "1048576 names, 4 GiB of files up to 16 MiB, and 256 larger files"

struct backup {
    struct map saved; /* path to a struct saved */
    int spool;        /* a file without a name that holds the bytes; -1 until it is needed */
    off_t spool_size;
    size_t large_count;
    int error; /* why something that was changed could not be kept, or 0 */
};

#define BACKUP_NONE ((struct backup){.spool = -1})

void backup_free(struct backup *backup);

/* Call this before a path is changed. Only the first state of each path is kept. */
void backup_before(struct backup *backup, struct call *call, const char *path);

/* Call this once it has been changed. `admission` is what putting it back will take. */
void backup_after(struct backup *backup, const char *path, enum admission admission);

/* Git has finished the worktree's files for now. What changes one later is someone else's work. */
void backup_seal(struct backup *backup);

/* A folder is moved to or from this path, so what was kept from there must pass the guard. */
void backup_distrust(struct backup *backup, const char *folder);

/*
 * Puts back all that it can, and returns the first error: -EBUSY for a file that someone else has
 * changed since, which stays. Hold the tree lock exclusively.
 */
int backup_restore(struct backup *backup, struct call *call);
