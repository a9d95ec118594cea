#include "policy/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    FIRST_CAPACITY = 256,
    READ_STEP = 4096,
};

static void reserve(struct buffer *buffer, size_t more)
{
    if (more > SIZE_MAX / 4 - buffer->length)
        abort();
    size_t needed = buffer->length + more + 1;
    if (buffer->data && needed <= buffer->capacity)
        return;
    size_t capacity = buffer->capacity ? buffer->capacity : FIRST_CAPACITY;
    while (capacity < needed)
        capacity *= 2;
    buffer->data = must(realloc(buffer->data, capacity));
    buffer->capacity = capacity;
    buffer->data[buffer->length] = '\0';
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
    reserve(buffer, count);
    if (count)
        memcpy(buffer->data + buffer->length, bytes, count);
    buffer->length += count;
    buffer->data[buffer->length] = '\0';
}

void buffer_add(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_add_char(struct buffer *buffer, char byte)
{
    buffer_append(buffer, &byte, 1);
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    reserve(buffer, 0);
    size_t room = buffer->capacity - buffer->length;
    int count = vsnprintf(buffer->data + buffer->length, room, format, arguments);
    if (count >= 0 && (size_t)count >= room) {
        reserve(buffer, (size_t)count);
        count = vsnprintf(buffer->data + buffer->length, (size_t)count + 1, format, again);
    }
    va_end(again);
    if (count < 0)
        abort();
    buffer->length += (size_t)count;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length > buffer->length)
        abort();
    buffer->length = length;
    if (buffer->data)
        buffer->data[length] = '\0';
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    if (!count)
        return;
    memmove(buffer->data, buffer->data + count, buffer->length - count);
    buffer_truncate(buffer, buffer->length - count);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    reserve(buffer, 0);
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}

int buffer_read_fd(struct buffer *buffer, int fd, size_t limit)
{
    size_t start = buffer->length;
    for (;;) {
        reserve(buffer, READ_STEP);
        size_t room = buffer->capacity - buffer->length - 1;
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer->data + buffer->length, room));
        if (count < 0 || buffer->length - start + (size_t)count > limit) {
            int error = count < 0 ? last_error() : -EFBIG;
            buffer_truncate(buffer, start);
            return error;
        }
        buffer->length += (size_t)count;
        buffer->data[buffer->length] = '\0';
        if (count == 0)
            return 0;
    }
}

int buffer_read_file(struct buffer *buffer, int dir, const char *path, size_t limit)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    return buffer_read_fd(buffer, fd, limit);
}

int buffer_write_fd(const struct buffer *buffer, int fd)
{
    for (size_t done = 0; done < buffer->length;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, buffer->data + done, buffer->length - done));
        if (count < 0)
            return last_error();
        done += (size_t)count;
    }
    return 0;
}
