/* Resolves a caller's path to an entry, as the kernel would for that caller. Hold the tree lock. */
#pragma once

#include "supervisor/fs/argument.h"
#include "supervisor/fs/entry.h"
#include "supervisor/fs/lock.h"

/* Whether a symlink in the last component is followed. */
enum last_step {
    LAST_FOLLOW,
    LAST_NOFOLLOW, /* but a trailing slash still follows a symlink */
    LAST_NAME,     /* a name to make, remove or rename: never followed */
};

struct lookup {
    enum last_step last;
    bool creates;          /* an open with O_CREAT, for which a trailing slash is EISDIR */
    bool unlinks;          /* with LAST_NAME: a regular file's lock is taken exclusively */
    uint64_t resolve;      /* RESOLVE_* of openat2 */
    struct buffer *hidden; /* if set, gets a link that --isolate refuses, and nothing is reported */
};

/*
 * A missing last component is no error here. With LAST_NAME, neither is one that is too long, nor
 * a trailing slash on what is not a folder, since each call has its own error and order for those.
 */
int resolve_entry(struct call *call, const struct path_arg *arg, const struct lookup *lookup,
                  struct entry *entry);

/* For a file that must exist. `at_flags` may hold AT_SYMLINK_NOFOLLOW. The entry is pinned. */
int resolve_existing(struct call *call, const struct path_arg *arg, int at_flags,
                     struct entry *entry);

/* For a name that must not exist yet. Only a folder's may have a trailing slash. */
int resolve_new(struct call *call, const struct path_arg *arg, bool is_folder, struct entry *entry);
