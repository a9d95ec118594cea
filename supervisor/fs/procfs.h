/*
 * Makes procfs look as it would to the caller. The supervisor opens files for the caller, so "self"
 * would name the supervisor, and the kernel would let it open all of its own files there. Its
 * Landlock domain already keeps it from the private files of other processes outside the run.
 */
#pragma once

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

/* Whether a resolved path lies in /proc/PID; and whether that process belongs to the run. */
bool procfs_is_of_process(const char *path);
bool procfs_is_of_run(const struct session *session, const char *path);

/* Whether this is one of the few files in /proc/PID by which a process is adjusted or debugged. */
bool procfs_adjusts_process(const char *path);

/*
 * Whether a file in some fdinfo describes a descriptor, without O_PATH, for the same file as `pin`.
 */
bool procfs_holds_open(const char *info_path, int pin);
