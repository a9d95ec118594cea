/* An evaluator at work on one topic of one trace, and what has been measured of it. */
#pragma once

#include "bench/replay/trace.h"

/* The library's entry has neither part. */
struct contender {
    const char *name;
    const struct evaluator *paths;
    const struct host_evaluator *hosts; /* or NULL */
    size_t failed;                      /* questions of the conformance set */
};

typedef ARRAY(int64_t) time_list;

/* Times are in nanoseconds. Those of single decisions include one reading of the clock. */
struct repeat {
    int64_t decisions, time; /* in a loop that is timed as a whole */
    time_list warm, cold;
};

struct subject {
    const struct contender *contender;
    const struct trace *trace;
    enum topic topic;
    void *state;

    size_t checked, refused, differ;
    int64_t memory; /* the bytes that preparing left allocated */
    time_list preparations;
    size_t stride; /* a slow evaluator is timed on every so many questions */
    ARRAY(struct repeat) repeats;
};

/* Whether there is anything to ask, and the contender can answer it. */
bool subject_applies(const struct subject *subject);

/* Prepares the rules, and notes how long that took. Doing it again replaces the state. */
void subject_prepare(struct subject *subject);
void subject_free(struct subject *subject);

static inline const question_list *subject_questions(const struct subject *subject)
{
    return &subject->trace->questions[subject->topic];
}

bool subject_allows(const struct subject *subject, const struct question *question);

/* Asks every so many questions, counts the answers, and shows the first few that are wrong. */
void subject_check(struct subject *subject, size_t every);
