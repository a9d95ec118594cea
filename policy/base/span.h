/* A view of bytes that it does not own, and a bounds-checked reader for untrusted input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct span {
    const char *data;
    size_t length;
};

/* Each takes something off the front of `from`, or returns false if there are too few bytes. */
bool span_read(struct span *from, size_t count, struct span *part);

/* A big-endian number of `size` bytes. */
bool span_read_number(struct span *from, size_t size, size_t *number);

/* Bytes that follow their own length, which is a number of `size` bytes. */
bool span_read_vector(struct span *from, size_t size, struct span *part);
