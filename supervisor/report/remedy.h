/* How to allow what was refused, in words that suit the way in which the run was started. */
#pragma once

#include "policy/advice/advisor.h"
#include "supervisor/report/report.h"

/* A zeroed remedy is empty. */
struct remedy {
    struct advice advice;
    struct buffer text; /* empty if the rule has no flag */
    bool has_siblings;  /* given to remedy_find: other names in the folder were refused too */
};

#define AUTO_REMEDY CLEANUP(remedy_free)

void remedy_free(struct remedy *remedy);

/* An advisor for this session. The caller frees it. */
struct advisor remedy_advisor(const struct session *session);

/* Fills in a remedy for a refusal. `target` is the event's, as summary_target spells it. */
void remedy_find(const struct session *session, struct advisor *advisor, const struct event *event,
                 const char *target, struct remedy *remedy);

/* Whether programs usually do as well without what was refused. */
bool remedy_is_for_probe(const struct event *event);
