/* Messages with descriptors, over a Unix socket that keeps the boundaries of messages. */
#pragma once

#include <stddef.h>

enum {
    PASSING_MAX_FDS = 33,
};

/* Sends `size` bytes and `count` descriptors. */
int passing_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/* The same, but -EAGAIN in place of a wait. For a socket that the run may have filled. */
int passing_try_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/*
 * Returns the size of the next message, or -EPIPE once the other end has gone. Fills `fds`, which
 * has room for `count`, with as many descriptors as came, and leaves the rest of it alone.
 */
int passing_receive(int socket, void *bytes, size_t size, int *fds, size_t count);
