/* What ask.c, protocol.c and labels.c share. The lock of `hosts` covers all of it. */
#pragma once

#include "supervisor/hosts/questions.h"

enum {
    CHANNELS_MAX = 64, /* at one time */
};

struct channel {
    struct run_channel options;
    bool has_ended;
    bool is_attached; /* it came with one command of a session, and is closed when it ends */
    bool skips_line;  /* the current line is too long, and is being discarded */
    struct buffer input;
    struct buffer output;
    size_t dropped; /* refusals for which the output had no room */
};

struct channels {
    struct live_hosts *hosts;
    struct channel at[CHANNELS_MAX];
    size_t count;
    int wake_fd;
    struct map
        labels; /* from the leader of each running command to its label, which may be empty */
};

/* Only --ask does. A program on --control-fd gets the same questions as in a plain run. */
static inline bool channel_answers_writes(const struct channel *channel)
{
    return channel->options.answers && !channel->options.hears_refusals;
}

/*
 * The label of the command that a process belongs to, or NULL. An event with no caller, such as a
 * name lookup, belongs to the running command if there is only one.
 */
const char *labels_find(const struct channels *channels, pid_t caller);

/* Queues a line, given without its newline, on a channel that takes replies. */
void channels_send(struct channels *channels, struct channel *channel, const struct buffer *line);

void protocol_greet(struct channels *channels, struct channel *channel);
void protocol_repeat_questions(struct channels *channels, struct channel *channel);
void protocol_handle_line(struct channels *channels, struct channel *channel, const char *line,
                          size_t length);
void protocol_complain(struct channels *channels, struct channel *channel, const char *message);
void protocol_announce(struct channels *channels, unsigned id, const struct question *question);
void protocol_tell_command(struct channels *channels, const char *type, const char *label);

/* The report's listener. It takes the lock itself. */
void protocol_tell_refusal(struct session *session, const struct actor *actor,
                           const struct event *event);
