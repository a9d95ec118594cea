/* Moves lines to and from the control channels. No call ever waits for one to be read. */
#include "supervisor/ask/ask.h"
#include "supervisor/ask/channels.h"
#include "supervisor/ask/writes.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/files.h"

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

void channels_send(struct channels *channels, struct channel *channel, const struct buffer *line)
{
    if (!channel->options.answers || channel->has_ended)
        return;
    buffer_append(&channel->output, line->data, line->length);
    buffer_add_char(&channel->output, '\n');
    write_some(channel);
    if (channel->output.length)
        eventfd_write(channels->wake_fd, 1);
}

static void channels_flush(struct channels *channels)
{
    for (size_t i = 0; i < channels->count; i++)
        write_some(&channels->at[i]);
}

static void end_line(struct channels *channels, struct channel *channel)
{
    struct buffer *input = &channel->input;
    if (channel->skips_line)
        protocol_complain(channels, channel, "the line is longer than settings may be");
    else if (strspn(buffer_text(input), " \t\r") < input->length)
        protocol_handle_line(channels, channel, input->data, input->length);
    channel->skips_line = false;
    buffer_free(input);
}

static void take_bytes(struct channels *channels, struct channel *channel, const char *bytes,
                       size_t count)
{
    while (count) {
        const char *newline = memchr(bytes, '\n', count);
        size_t length = newline ? (size_t)(newline - bytes) : count;
        channel->skips_line |= channel->input.length + length > POLICY_MAX_SETTINGS_SIZE;
        if (!channel->skips_line)
            buffer_append(&channel->input, bytes, length);
        if (!newline)
            return;
        end_line(channels, channel);
        bytes += length + 1;
        count -= length + 1;
    }
}

static void end_channel(struct channels *channels, struct channel *channel)
{
    channel->has_ended = true;
    channels->hosts->answerers -= channel->options.answers;
    channels->hosts->write_answerers -= channel_answers_writes(channel);
    hosts_close_decided(channels->hosts);
    if (channel->is_attached) {
        scope_close(&channel->options.fd);
        buffer_free(&channel->input);
        buffer_free(&channel->output);
    }
}

static void read_some(struct channels *channels, struct channel *channel)
{
    char bytes[READ_SIZE];
    ssize_t count = read(channel->options.fd, bytes, sizeof(bytes));
    LOCKED(&channels->hosts->lock);
    if (channel->has_ended || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return;
    if (count > 0) {
        take_bytes(channels, channel, bytes, (size_t)count);
        return;
    }
    end_line(channels, channel);
    end_channel(channels, channel);
}

/* False if nothing came in time. */
static bool take_turn(struct channels *channels, int timeout)
{
    struct pollfd fds[CHANNELS_MAX + 1] = {{channels->wake_fd, POLLIN}};
    pthread_mutex_lock(&channels->hosts->lock);
    channels_flush(channels);
    size_t count = channels->count;
    for (size_t i = 0; i < count; i++) {
        const struct channel *channel = &channels->at[i];
        fds[i + 1] = (struct pollfd){channel->has_ended ? -1 : channel->options.fd,
                                     channel->output.length ? POLLIN | POLLOUT : POLLIN};
    }
    pthread_mutex_unlock(&channels->hosts->lock);
    if (poll(fds, count + 1, timeout) <= 0)
        return false;
    if (fds[0].revents)
        eventfd_read(channels->wake_fd, &(eventfd_t){0});
    for (size_t i = 0; i < count; i++)
        if (fds[i + 1].revents & ~POLLOUT)
            read_some(channels, &channels->at[i]);
    return true;
}

static void *serve(void *channels)
{
    for (;;)
        take_turn(channels, -1);
    return NULL;
}

int ask_start(struct session *session)
{
    const struct session_options *options = session->options;
    bool is_session = session_is_lasting(session);
    if (!options->channel_count && !is_session)
        return 0;
    int error = session->live_policy ? 0 : live_policy_start(session, NULL);
    if (error < 0)
        return error;
    struct channels *channels = NEW(struct channels);
    struct live_hosts *hosts = session->hosts = channels->hosts = NEW(struct live_hosts);
    *hosts = (struct live_hosts){session, PTHREAD_MUTEX_INITIALIZER, .channels = channels,
                                 .announce = protocol_announce};
    if ((channels->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return last_error();
    for (size_t i = 0; i < options->channel_count; i++) {
        struct channel *channel = &channels->at[channels->count++];
        channel->options = options->channels[i];
        hosts->answerers += channel->options.answers;
        if (channel->options.hears_refusals)
            report_set_listener(session->report, protocol_tell_refusal);
        protocol_greet(channels, channel);
    }
    if (is_session)
        session->files->will_ask = writes_will_ask;
    for (int i = 0; i < MAX_READS_AT_START && take_turn(channels, 0); i++)
        continue;
    return thread_start(serve, channels);
}

int ask_attach(struct session *session, struct run_channel options)
{
    struct channels *channels = session->hosts->channels;
    LOCKED(&channels->hosts->lock);
    struct channel *channel = channels->at;
    while (channel < channels->at + channels->count && channel->options.fd >= 0)
        channel++;
    if (channel == channels->at + CHANNELS_MAX) {
        close(options.fd);
        session_note_cap(session, CHANNELS_MAX, "uses of --ask or --control-fd at one time");
        return -EUSERS;
    }
    channels->count += channel == channels->at + channels->count;
    *channel = (struct channel){options, .is_attached = true};
    channels->hosts->answerers += options.answers;
    channels->hosts->write_answerers += channel_answers_writes(channel);
    if (options.hears_refusals)
        report_set_listener(session->report, protocol_tell_refusal);
    protocol_greet(channels, channel);
    protocol_repeat_questions(channels, channel);
    eventfd_write(channels->wake_fd, 1);
    return 0;
}

void ask_end(struct session *session)
{
    struct live_hosts *hosts = session->hosts;
    if (!hosts)
        return;
    LOCKED(&hosts->lock);
    channels_flush(hosts->channels);
    for (size_t i = 0; i < hosts->channels->count; i++)
        hosts->channels->at[i].has_ended = true;
    hosts->answerers = 0;
    hosts->write_answerers = 0;
    hosts_wake_waiters(hosts);
}
