/* What the questions and the channels share. `lock` covers all of it. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/base/map.h"
#include "supervisor/ask/ask.h"

enum answer {
    ANSWER_NONE,
    ANSWER_NO,
    ANSWER_ONCE,
    ANSWER_RUN,
};

struct kept_answer {
    enum answer answer;
    int port; /* that was asked about; ANSWER_ONCE holds for no other */
};

struct open_question {
    unsigned id; /* 0 for a free place */
    char *key;   /* of the answer */
    char *host;
    int port;
    bool is_address;
    struct endpoint endpoint;
};

struct channel {
    struct run_channel options;
    bool has_ended;
    bool skips_line; /* the rest of one that was too long */
    struct buffer input;
    struct buffer output;
    size_t dropped; /* refusals for which the output had no room */
};

struct ask {
    struct session *session;
    pthread_mutex_t lock;
    atomic_uint changes; /* a futex, which whoever waits for an answer sleeps on */
    _Atomic(const struct policy *) lists;
    ARRAY(void *) all_lists; /* verdicts point into the earlier ones */
    struct map answers;
    struct open_question questions[ASK_MAX_QUESTIONS];
    unsigned last_id;
    atomic_uint askers; /* channels that can still answer */
    struct channel channels[RUN_MAX_CHANNELS];
    size_t channel_count;
    int wake_fd;
};

/* ask.c. False if no such question is open. */
bool ask_settle(struct ask *ask, unsigned id, enum answer answer);
void ask_replace_lists(struct ask *ask, struct policy *lists);
void ask_wake_waiters(struct ask *ask);

/* channels.c. Starting takes in the lines that are already there. */
int channels_start(struct ask *ask);
void channels_send(struct ask *ask, struct channel *channel, const struct buffer *line);
void channels_flush(struct ask *ask);

/* protocol.c */
void protocol_greet(struct ask *ask, struct channel *channel);
void protocol_hear(struct ask *ask, struct channel *channel, const char *line, size_t length);
void protocol_complain(struct ask *ask, struct channel *channel, const char *message);
void protocol_put_question(struct ask *ask, unsigned id, const struct question *question);
void protocol_close_question(struct ask *ask, unsigned id);
