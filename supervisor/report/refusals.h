/* The latest distinct refusals of a session, which the run itself may ask for with `stile why`. */
#pragma once

#include "policy/base/arena.h"
#include "supervisor/report/report.h"

enum {
    REFUSALS_MAX_KEPT = 256,
    REFUSALS_MAX_TEXT = 2048, /* bytes of a target or a detail */
};

/* It holds nothing that the run must not learn. */
struct refusal {
    const char *op;
    const char *target;
    const char *rule;
    const char *source; /* this and the next three may be NULL */
    const char *detail;
    const char *reason; /* the rule's advice */
    const char *remedy; /* see remedy.h */
    bool is_probe;
    uint64_t count;
    uint64_t number; /* of its latest occurrence among all of the session's, from 1 */
};

struct refusal_list {
    struct refusal *items; /* in the order of their numbers */
    size_t count;
    uint64_t dropped; /* how many made room for later ones */
    bool reports_reads;
};

struct refusals *refusals_new(void);
void refusals_free(struct refusals *refusals);

/* Notes an event's refusal. `refusals` may be NULL. */
void refusals_add(struct refusals *refusals, const struct session *session,
                  const struct event *event, struct refusal refusal);

/* A copy that lives in `arena`. */
struct refusal_list refusals_copy(struct refusals *refusals, struct arena *arena);

/* Adds "refused OP TARGET: RULE", and the rest. The text is not yet escaped for a terminal. */
void refusal_describe(struct buffer *line, const struct refusal *refusal);

/* An event as a refusal, with nothing cut or withheld. The texts must outlive it. */
struct refusal refusal_of(const struct event *event, const char *target, const char *remedy);

/* Whether a name holds words that a reader could take for the advice on its line. */
bool refusal_imitates_advice(const char *text);
