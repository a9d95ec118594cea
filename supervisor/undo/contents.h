/* Reading and writing what a file holds, and its attributes. A `pin` is an O_PATH descriptor. */
#pragma once

#include "supervisor/undo/journal.h"

/*
 * Like fstatat without following, where "" names `folder` itself. It goes past the cache that FUSE
 * and NFS keep, in which the names of one file can disagree.
 */
int contents_status(int folder, const char *name, struct stat *status);

/* Opens a pinned file without waiting for a lease and, where we may, without counting as access. */
int contents_open(int pin, int flags);

/* Fills an empty file: by a reflink, or else by a copy that keeps holes. */
int contents_copy(int from, int to);

bool contents_are_equal(int one, int other);

/* A checksum of the size and the bytes, which is never 0. Holes are not read. */
int contents_digest(int fd, uint64_t *digest);

/* Adds a pinned symlink's text. */
int contents_read_link(int pin, struct buffer *text);

/* Adds the xattrs: for each its name, a NUL, its length in decimal, a NUL and its value. */
int attributes_read(int pin, struct buffer *xattrs);

/* Whether a file has the xattrs that a node had, in any order, and no others. */
bool attributes_match(int pin, const struct node *node);

/* The flags of chattr that an owner can change; 0 where there are none. */
unsigned attributes_inode_flags(int pin, mode_t type);

/* Gives a file all that a node had but contents. An owner that we may not set is passed over. */
int attributes_restore(int pin, const struct node *node);
int attributes_restore_times(int pin, const struct node *node);
