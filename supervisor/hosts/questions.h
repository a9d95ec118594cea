/* The side of hosts.h that the control channel drives. Hold `lock` around each call. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "supervisor/hosts/hosts.h"

enum {
    HOSTS_MAX_QUESTIONS = 64, /* open at once */
    HOSTS_MAX_ANSWERS = 65536,
};

enum answer {
    ANSWER_NONE,
    ANSWER_NO,
    ANSWER_NO_ONCE, /* only for a host, like the next */
    ANSWER_ONCE,
    ANSWER_RUN,
    ANSWER_FOLDER, /* only for a write */
};

struct open_question {
    unsigned id;     /* 0 for a free slot */
    const char *key; /* under which the answer will be stored */
    struct question question;
    struct endpoint endpoint; /* this and `texts` hold what the two above point to */
    struct arena texts;
};

struct live_hosts {
    struct session *session;
    pthread_mutex_t lock; /* covers the channels too */
    atomic_uint changes;  /* the futex on which calls wait for an answer */
    struct map answers;
    struct open_question questions[HOSTS_MAX_QUESTIONS];
    unsigned last_id;
    atomic_uint answerers;       /* channels that can still answer */
    atomic_uint write_answerers; /* those of them that are asked about writes */

    struct channels *channels;
    /* Tells the channels of a new question, or with NULL that `id` is settled. */
    void (*announce)(struct channels *channels, unsigned id, const struct question *question);
};

/* Whether an answer holds for one connection. */
static inline bool answer_is_single(enum answer answer)
{
    return answer == ANSWER_ONCE || answer == ANSWER_NO_ONCE;
}

/* NULL if no such question is open. */
struct open_question *hosts_find_question(struct live_hosts *hosts, long id);

/* Stores an answer. A yes to a write is not stored: it becomes a grant. */
void hosts_settle(struct live_hosts *hosts, struct open_question *open, enum answer answer);

/* Closes the questions that the newest policy decides, or all if nobody is left to answer. */
void hosts_close_decided(struct live_hosts *hosts);
void hosts_wake_waiters(struct live_hosts *hosts);
