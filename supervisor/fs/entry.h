/*
 * A path of the caller's, resolved once to something that can be acted on without resolving again.
 *
 * An entry is good while the tree lock is held. Renames and deletions hold it exclusively, so under
 * the shared lock a name that exists keeps its file, and only a missing name can change.
 */
#pragma once

#include "supervisor/core/call.h"

struct entry {
    int parent; /* O_PATH on the folder that holds `name`; -1 if the file was named by descriptor */
    int object; /* O_PATH on the file itself; -1 until entry_pin, unless named by descriptor */
    char name[NAME_MAX + 1];
    char *path;         /* absolute and resolved; for a pipe or the like, what procfs calls it */
    struct stat status; /* if it exists */
    bool exists;
    bool name_too_long;
    bool borrows_parent; /* `parent` belongs to the path that was resolved */
    bool borrows_object; /* likewise */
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

/* Returns entry->object, opening it first if need be. The entry keeps it. */
int entry_pin(struct entry *entry);

enum {
    FD_PATH_SIZE = sizeof("/proc/self/fd/") + 10,
};

/* Spells a path that leads the supervisor to its own descriptor `fd`, and returns it. */
const char *fd_path(int fd, char path[static FD_PATH_SIZE]);

/*
 * Gives the resolved path, of any length, of what the supervisor's `fd` is open on, and whether the
 * file has since lost that name. The caller frees the path.
 */
int fd_last_path(const struct session *session, int fd, char **path, bool *is_unlinked);

bool fd_same_mount(int one, int other);
