/* A trace is a policy and the questions that a run put to it. A log has one for each policy. */
#pragma once

#include "bench/replay/evaluator.h"
#include "policy/base/arena.h"

enum {
    MAX_TRACES = 1000,
};

enum topic {
    TOPIC_PATHS,
    TOPIC_HOSTS,
    TOPIC_COUNT,
};

struct question {
    const char *text; /* a path or a host name */
    enum access access;
    int port;
    bool allow; /* the right answer */
};

typedef ARRAY(struct question) question_list;

/* How the logged verdicts compare with those of the logged rules. */
struct self_check {
    size_t by_rules;  /* the answers to the record's questions give its verdict */
    size_t otherwise; /* a built-in check, or the state of the run, accounts for it */
    size_t differ;
};

/* A zeroed trace is empty. */
struct trace {
    struct arena arena;
    const char *name;
    struct policy *policy;
    bool has_logged_rules;
    struct self_check check;
    ARRAY(struct plain_rule) rules;
    ARRAY(struct host_rule) host_rules;
    question_list questions[TOPIC_COUNT];
};

typedef ARRAY(struct trace) trace_list;

struct trace_source {
    const char *log;
    ARRAY(const char *) settings; /* to judge by, in place of the logged rules */
};

/* Adds the traces of a log. Says on standard error why it fails, and which verdicts differ. */
int trace_load(trace_list *traces, const struct trace_source *source);
void trace_list_free(trace_list *traces);

/* Takes over a policy, and lists its rules as evaluators get them. */
void trace_set_policy(struct trace *trace, struct policy *policy);
