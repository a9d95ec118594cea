/*
 * The verdicts on hosts as they stand now: the domain lists, which a host program may replace, and
 * the answers to questions about what those leave out. A rule lives as long as the run.
 */
#pragma once

#include "supervisor/report/report.h"

enum {
    ASK_MAX_QUESTIONS = 64, /* open at once */
    ASK_MAX_ANSWERS = 65536,
};

/* Sets run->ask, which stays NULL in a run that has no channel. */
int ask_start(struct session *session);

/* Takes every open and later question as refused. Nothing is freed: threads may still ask. */
void ask_end(struct session *session);

/* As their namesakes in policy.h. */
struct verdict ask_check_name(struct session *session, const char *name, int port);
struct verdict ask_check_address(struct session *session, const struct endpoint *endpoint);
const struct policy *ask_lists(struct session *session);

/* Whether a refusal only means that no list names the host, and somebody is there to ask. */
bool ask_is_open(struct session *session, struct verdict verdict);

/* A name, or with `endpoint` the address that `host` spells. */
struct question {
    const char *host;
    int port;
    const struct endpoint *endpoint;
    struct actor actor;
};

/*
 * Gives the verdict on a host, after asking if that is open. With a `call`, a signal for the caller
 * ends the wait: the result is then the answer for the call, and the question stays.
 */
long ask_about(struct session *session, struct call *call, const struct question *question,
               struct verdict *verdict);

/* Tells each channel that hears refusals of one. */
void ask_tell_refusal(struct session *session, const struct actor *actor,
                      const struct event *event);
