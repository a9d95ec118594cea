/*
 * The space that the run's files take up. Writes are not trapped, but each file is opened through
 * the supervisor. It notes the file then, and looks at it again for as long as it may be open.
 */
#pragma once

#include "supervisor/fs/change.h"

enum {
    SPACE_LEAST_CHARGE = 4096, /* for a new file, however small: it uses an inode and a name */
    /* Files beyond this many stay charged when they are deleted. */
    SPACE_MAX_FILES = 1 << 20,
};

/* With `is_for_memory`, it follows only the files that are held in memory. */
struct space *space_new(struct session *session, bool is_for_memory);

/* Call it once a change has been made, with the tree still locked. */
void space_note_change(struct space *space, const struct change *change);

/* Notes a file that O_TMPFILE has just made. */
void space_note_nameless(struct space *space, int fd);

/* Counts what a regular file grows by from now on: an inherited one, or the audit log. */
void space_note_inherited(struct space *space, int fd);
void space_note_log(struct space *space, const char *path);

/* False if reserving `length` bytes of this file is sure to take the run past `limit`. */
bool space_admit(struct space *space, const struct stat *file, int64_t length, int64_t limit);

/* Looks at the files again. Returns the bytes that all are charged, or a negative errno. */
int64_t space_measure(struct space *space);

/* The part of the last measure that is held in memory, and whether a file belongs to that part. */
int64_t space_in_memory(struct space *space);
bool space_is_in_memory(struct space *space, struct identity file);
