/*
 * An entry is a caller's path, resolved once to an open folder and a name in it. The rules judge
 * the entry and the system call is made on it, so the path cannot lead elsewhere in between.
 *
 * It stays valid while the tree lock is held: a name that exists keeps its file, and lock.h says
 * why. Only a missing name can change.
 */
#pragma once

#include "supervisor/core/call.h"

struct entry {
    /* O_PATH, or duplicates of the caller's own. Read neither, and keep one only by fd_pin. */
    int parent; /* the folder that holds `name`; -1 if the file was named by descriptor */
    int object; /* the file itself; -1 until entry_pin, unless named by descriptor */
    char name[NAME_MAX + 1];
    char *path;         /* absolute and resolved; for a pipe or the like, what procfs calls it */
    struct stat status; /* if it exists */
    bool exists;
    bool name_too_long;
    bool borrows_parent; /* `parent` is not the entry's to close */
    bool borrows_object; /* nor is `object` */
    bool is_unlinked;    /* open, but no longer (or never) at `path` */
    bool wants_folder;   /* the path ended in a slash */
    bool through_procfs; /* the supervisor would resolve the same text to something else */
};

#define ENTRY_NONE ((struct entry){.parent = -1, .object = -1})
#define AUTO_ENTRY CLEANUP(entry_release)

void entry_release(struct entry *entry);

/* Whether the path ended in ".", ".." or the root, which nothing can make or remove. */
bool entry_is_dots(const struct entry *entry);

/* Whether this is a pipe, socket, memfd or the like, which never had a place in the tree. */
bool entry_is_anonymous(const struct entry *entry);

/* "Pins" the file: opens entry->object unless it is open, and returns it. The entry keeps it. */
int entry_pin(struct entry *entry);

enum {
    FD_PATH_SIZE = sizeof("/proc/self/fd/") + 10,
};

/* Writes /proc/self/fd/FD, for calls that take a path but no descriptor. Returns `path`. */
const char *fd_path(int fd, char path[static FD_PATH_SIZE]);

/* Opens the same file with O_PATH. To keep a duplicate instead would keep the caller's flock. */
int fd_pin(int fd);

/*
 * Gives the resolved path, of any length, of what the supervisor's `fd` is open on, and whether the
 * file has since lost that name. The caller frees the path.
 */
int fd_last_path(const struct session *session, int fd, char **path, bool *is_unlinked);

bool fd_same_mount(int one, int other);

/* When `name` in `fd`, or with "" `fd` itself, was made, in nanoseconds. 0 if that is not known. */
int64_t fd_birth(int fd, const char *name);
