/*
 * A growing run of bytes. A zeroed buffer is empty and ready. After any append, `data` is followed
 * by a NUL that `length` does not count. Callers cap what untrusted input can add.
 */
#pragma once

#include "policy/base/scope.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free)

void buffer_free(struct buffer *buffer);
void buffer_append(struct buffer *buffer, const void *bytes, size_t count);
void buffer_add(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char byte);
PRINTF_LIKE(2, 3) void buffer_format(struct buffer *buffer, const char *format, ...);
PRINTF_LIKE(2, 0) void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments);

/* Cuts the contents back to `length`, which must not exceed the present length. */
void buffer_truncate(struct buffer *buffer, size_t length);

/* Takes away the first `count` bytes, which must be there. */
void buffer_drop_front(struct buffer *buffer, size_t count);

/* The contents as a string, "" if there are none. Valid until the next change. */
const char *buffer_text(const struct buffer *buffer);

/* Hands the contents to the caller as a string to free, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);

/* Appends all that is left to read in `fd`: -EFBIG if that is more than `limit` bytes. */
int buffer_read_fd(struct buffer *buffer, int fd, size_t limit);

/* The same for a path. It never blocks: anything but a regular file is -EINVAL or -EISDIR. */
int buffer_read_file(struct buffer *buffer, int dir, const char *path, size_t limit);

/* Writes the whole contents, however many calls that takes. */
int buffer_write_fd(const struct buffer *buffer, int fd);
