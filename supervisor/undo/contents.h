/* Reads and writes a file's contents and attributes. A `pin` is an O_PATH descriptor. */
#pragma once

#include "supervisor/undo/journal.h"

/*
 * Like fstatat with AT_SYMLINK_NOFOLLOW, where "" names `folder` itself. It bypasses the attribute
 * cache of FUSE and NFS, in which two names of one file can disagree.
 */
int contents_status(int folder, const char *name, struct stat *status);

/* Opens a pinned file without waiting for a lease and, if permitted, without changing its atime. */
int contents_open(int pin, int flags);

/* Fills an empty file: by a reflink, or else by a copy that keeps holes. */
int contents_copy(int from, int to);

bool contents_are_equal(int one, int other);

/* A checksum of the size and the bytes, which is never 0. Holes are not read. */
int contents_digest(int fd, uint64_t *digest);

/* Appends a pinned symlink's text. */
int contents_read_link(int pin, struct buffer *text);

/* Appends the xattrs: for each its name, a NUL, its length in decimal, a NUL and its value. */
int attributes_read(int pin, struct buffer *xattrs);

/* Whether a file has the xattrs that a node had, in any order, and no others. */
bool attributes_match(int pin, const struct undo_node *node);

/* The flags of chattr that an owner can change; 0 where there are none. */
unsigned attributes_inode_flags(int pin, mode_t type);

/* Restores all of a node's attributes. An owner that we may not set is skipped. */
int attributes_restore(int pin, const struct undo_node *node);
int attributes_restore_times(int pin, const struct undo_node *node);
