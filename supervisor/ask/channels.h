/* What ask.c and protocol.c share. The lock of `hosts` covers all of it. */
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
};

/* Queues a line, given without its newline, on a channel that takes replies. */
void channels_send(struct channels *channels, struct channel *channel, const struct buffer *line);

void protocol_greet(struct channels *channels, struct channel *channel);
void protocol_repeat_questions(struct channels *channels, struct channel *channel);
void protocol_handle_line(struct channels *channels, struct channel *channel, const char *line,
                          size_t length);
void protocol_complain(struct channels *channels, struct channel *channel, const char *message);
void protocol_announce(struct channels *channels, unsigned id, const struct question *question);

/* The report's listener. It takes the lock itself. */
void protocol_tell_refusal(struct session *session, const struct actor *actor,
                           const struct event *event);
