/*
 * The answers to a query. One function describes each kind. It writes that in the supervisor, and
 * reads it in the program that asked, so the two cannot disagree.
 */
#pragma once

#include "policy/match/compiled.h"
#include "supervisor/explain/explain.h"
#include "supervisor/explain/query.h"
#include "supervisor/relay/proxies.h"
#include "supervisor/report/refusals.h"

/* An answer that is being written or read. What is read from it lives as long as it does. */
struct query_answer {
    struct buffer bytes;
    bool is_reading;
    bool is_damaged;
    size_t at;
    struct arena arena;
};

#define AUTO_QUERY_ANSWER CLEANUP(query_answer_free)
void query_answer_free(struct query_answer *answer);

/* The rules in force, to be listed. The policy is not compiled, and has no password in it. */
struct query_rules {
    struct policy policy;
    struct proxies proxies; /* their hosts and ports, and the fault */
    const char *tmpdir;
    bool supervised_reads;
};

void query_transfer_refusals(struct query_answer *answer, struct refusal_list *list,
                             const char **tmpdir);
void query_transfer_rules(struct query_answer *answer, struct query_rules *rules);
void query_transfer_explanation(struct query_answer *answer, struct explanation *explanation);
