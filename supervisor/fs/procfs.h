/*
 * procfs as the caller would see it. "self" would name the supervisor, and the supervisor passes
 * every check on its own files there. Its Landlock domain keeps it out of other outsiders' files.
 */
#pragma once

#include "policy/base/buffer.h"
#include "supervisor/fs/entry.h"

enum link_kind {
    LINK_PLAIN,
    LINK_TO_CALLER, /* its text, as the caller would read it, has been put in `text` */
    LINK_MAGIC,     /* the kernel jumps to an open file, and does not read its text */
};

/* The kind of the symlink `name` in the procfs folder at `folder`, or -EACCES. */
int procfs_link_kind(struct call *call, const char *folder, const char *name, struct buffer *text);

/* -EACCES for a file of procfs that only the supervisor itself may open; else 0. */
int procfs_check_open(const struct session *session, const struct entry *entry);

/* Whether this is one of the few files by which a process of the run is adjusted or debugged. */
bool procfs_is_runs_own(const struct session *session, const struct entry *entry);

enum procfs_owner {
    OWNER_NO_PROCESS,
    OWNER_IN_RUN,
    OWNER_OUTSIDE,
};

/* Whose folder in /proc holds `path`, which may be any resolved path. */
enum procfs_owner procfs_owner_of(const struct session *session, const char *path);
