#include "supervisor/launch/messages.h"

#include <fcntl.h>
#include <limits.h>

int messages_open(struct messages *messages)
{
    int ends[2];
    AUTO_FD int output = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (output < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return last_error();
    *messages = (struct messages){ends[0], ends[1], take_fd(&output)};
    return errno_of(fcntl(messages->reader, F_SETFL, O_NONBLOCK));
}

void messages_close(struct messages *messages)
{
    scope_close(&messages->reader);
    scope_close(&messages->writer);
    scope_close(&messages->output);
    buffer_free(&messages->pending);
}

void messages_divert(const struct messages *messages)
{
    /* The keeper is the pipe's reader, so it must not wait for room there. */
    if (messages->reader >= 0)
        (void)fcntl(messages->writer, F_SETFL, O_NONBLOCK);
    dup2(messages->writer, STDERR_FILENO);
}

void messages_restore(const struct messages *messages)
{
    dup2(messages->output, STDERR_FILENO);
}

struct pollfd messages_output_event(const struct messages *messages)
{
    return (struct pollfd){messages->pending.length ? messages->output : -1, POLLOUT};
}

void messages_pass(struct messages *messages)
{
    struct buffer *pending = &messages->pending;
    char chunk[PIPE_BUF];
    for (ssize_t count; (count = read(messages->reader, chunk, sizeof(chunk))) > 0;)
        buffer_append(pending, chunk, (size_t)count);

    /* A pipe that polls as writable has room for PIPE_BUF bytes. */
    while (pending->length && poll(&(struct pollfd){messages->output, POLLOUT}, 1, 0) > 0) {
        size_t size = pending->length < PIPE_BUF ? pending->length : PIPE_BUF;
        int count = errno_of(write(messages->output, pending->data, size));
        if (count == -EAGAIN)
            return;
        buffer_drop_front(pending, count > 0 ? (size_t)count : pending->length);
    }
}
