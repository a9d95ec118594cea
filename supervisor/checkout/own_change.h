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

/* Likewise, opens the last name itself with O_PATH. Read only through this, never by the path. */
int own_pin(const char *path, struct stat *status);
int own_read_link(int pin, struct buffer *text);

/* Enough of a status to notice that a name has been changed. It is zeroed for a missing name. */
struct own_mark {
    ino_t inode;
    struct timespec changed;
};

struct own_mark own_mark_of(const char *path);
bool own_mark_holds(struct own_mark mark, const char *path);

/* Makes a folder, or replaces whatever else is there in one step, if the run may read it. */
int own_put(struct call *call, const char *path, const struct own_file *file,
            enum admission admission);

/* Removes a file or an empty folder. A missing one is no error. `is_new`: git made it. */
int own_remove(struct call *call, const char *path, enum admission admission, bool is_new);
