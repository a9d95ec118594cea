/*
 * The messages between `stile box` and its driver, on standard input and output. Each is a letter,
 * a length of four bytes with the highest first, and that many bytes. docs/python.md lists them.
 */
#pragma once

#include "policy/base/buffer.h"

#define FRAME_VERSION "1"

enum {
    FRAME_MAX_BYTES = 1 << 20,
    FRAME_CHUNK_BYTES = 1 << 16, /* of a file or of output, in one frame */
};

enum frame_kind {
    /* From the driver. */
    FRAME_WRITE = 'W',
    FRAME_READ = 'R',
    FRAME_LIST = 'L',
    FRAME_RUN = 'X',
    FRAME_KILL = 'K',
    /* Both ways. */
    FRAME_DATA = 'D',
    /* To the driver. */
    FRAME_HELLO = 'H',
    FRAME_STDOUT = '1',
    FRAME_STDERR = '2',
    FRAME_DONE = 'Z',
    FRAME_FAILED = 'F',
};

/* These give -EPIPE if the driver has gone, and -EPROTO if it has broken the protocol. */

/* Returns the next frame's kind, and replaces the contents of `payload`. */
int frame_receive(struct buffer *payload);

int frame_send(enum frame_kind kind, const void *bytes, size_t count);

/*
 * Receives data frames up to an empty one, and writes them to `fd`. If that is a negative errno, or
 * a write fails, the rest is still received, so that the next request is found.
 */
int frame_receive_data(int fd);
