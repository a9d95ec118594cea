/* Where a log, stats or a result is written: a file, or a descriptor that stile inherited. */
#pragma once

#include "policy/base/buffer.h"

#include <sys/types.h>

/* The descriptor that a path such as /dev/fd/3 or /dev/stdout stands for, or -1. */
int sink_named_fd(const char *path);

/* A close-on-exec duplicate of a descriptor. -EBADF unless that is open for writing. */
int sink_duplicate(int fd);

/*
 * Opens `path` for writing, and creates it with `mode` if need be. A descriptor that is no regular
 * file is duplicated instead, since the kernel will not open a socket, or another user's pipe.
 */
int sink_open(const char *path, mode_t mode);

/*
 * Writes all of `bytes`. It waits for room in a non-blocking descriptor too, whose flags are shared
 * with its owner and so are left alone.
 */
int sink_write(int fd, const struct buffer *bytes);

/* -EEXIST if a file is not empty and does not begin with `start`. */
int sink_check_contents(const char *path, const char *start);
