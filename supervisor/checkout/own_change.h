/*
 * The changes that the supervisor makes in git's name. Each takes the same steps as a call of the
 * run, so the rules, the guard, undo and the log all see it. Hold the tree lock exclusively.
 */
#pragma once

#include "supervisor/fs/change.h"

/* What to put at a path. */
struct own_file {
    mode_t mode;                /* type and permissions */
    const struct buffer *bytes; /* of a file or a symlink; or NULL, and all of `fd` is copied */
    int fd;
    const struct timespec *modified; /* or NULL */
};

/* The path was resolved when it was noted, so a symlink on it now is an error. */
int own_find_entry(struct entry *entry, const char *path);

/* Makes a folder, or replaces whatever else is there in one step. */
int own_put(struct call *call, const char *path, const struct own_file *file,
            enum admission admission);

/* Removes a file or an empty folder. A missing one is no error. `is_new`: git made it. */
int own_remove(struct call *call, const char *path, enum admission admission, bool is_new);
