/* Lines to and from the control descriptor and the terminal's process. Nothing waits on either. */
#include "supervisor/ask/state.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    READ_SIZE = 16 << 10,
    MAX_READS_AT_START = 1024,
};

static void write_some(struct channel *channel)
{
    struct buffer *output = &channel->output;
    if (!output->length)
        return;
    ssize_t sent =
        send(channel->options.fd, output->data, output->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        sent = errno == EAGAIN ? 0 : (ssize_t)output->length;
    buffer_drop_front(output, (size_t)sent);
}

void channels_send(struct ask *ask, struct channel *channel, const struct buffer *line)
{
    if (!channel->options.answers || channel->has_ended)
        return;
    buffer_append(&channel->output, line->data, line->length);
    write_some(channel);
    if (channel->output.length)
        eventfd_write(ask->wake_fd, 1);
}

void channels_flush(struct ask *ask)
{
    for (size_t i = 0; i < ask->channel_count; i++)
        write_some(&ask->channels[i]);
}

static void end_line(struct ask *ask, struct channel *channel)
{
    struct buffer *input = &channel->input;
    if (channel->skips_line)
        protocol_complain(ask, channel, "the line is longer than settings may be");
    else if (strspn(buffer_text(input), " \t\r") < input->length)
        protocol_hear(ask, channel, input->data, input->length);
    channel->skips_line = false;
    buffer_free(input);
}

static void take_bytes(struct ask *ask, struct channel *channel, const char *bytes, size_t count)
{
    while (count) {
        const char *newline = memchr(bytes, '\n', count);
        size_t length = newline ? (size_t)(newline - bytes) : count;
        channel->skips_line |= channel->input.length + length > POLICY_MAX_SETTINGS_SIZE;
        if (!channel->skips_line)
            buffer_append(&channel->input, bytes, length);
        if (!newline)
            return;
        end_line(ask, channel);
        bytes += length + 1;
        count -= length + 1;
    }
}

static void read_some(struct ask *ask, struct channel *channel)
{
    char bytes[READ_SIZE];
    ssize_t count = read(channel->options.fd, bytes, sizeof(bytes));
    LOCKED(&ask->lock);
    if (channel->has_ended || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return;
    if (count > 0) {
        take_bytes(ask, channel, bytes, (size_t)count);
        return;
    }
    end_line(ask, channel);
    channel->has_ended = true;
    ask->askers -= channel->options.answers;
    ask_wake_waiters(ask);
}

/* False if nothing came in time. */
static bool take_turn(struct ask *ask, int timeout)
{
    struct pollfd fds[RUN_MAX_CHANNELS + 1] = {{ask->wake_fd, POLLIN}};
    pthread_mutex_lock(&ask->lock);
    channels_flush(ask);
    for (size_t i = 0; i < ask->channel_count; i++) {
        const struct channel *channel = &ask->channels[i];
        fds[i + 1] = (struct pollfd){channel->has_ended ? -1 : channel->options.fd,
                                     channel->output.length ? POLLIN | POLLOUT : POLLIN};
    }
    pthread_mutex_unlock(&ask->lock);
    if (poll(fds, ask->channel_count + 1, timeout) <= 0)
        return false;
    if (fds[0].revents)
        eventfd_read(ask->wake_fd, &(eventfd_t){0});
    for (size_t i = 0; i < ask->channel_count; i++)
        if (fds[i + 1].revents & ~POLLOUT)
            read_some(ask, &ask->channels[i]);
    return true;
}

static void *serve(void *ask)
{
    for (;;)
        take_turn(ask, -1);
    return NULL;
}

int channels_start(struct ask *ask)
{
    if ((ask->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return last_error();
    for (size_t i = 0; i < ask->channel_count; i++)
        protocol_greet(ask, &ask->channels[i]);
    for (int i = 0; i < MAX_READS_AT_START && take_turn(ask, 0); i++)
        continue;
    return thread_start(serve, ask);
}
