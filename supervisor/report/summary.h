/* The summary at the end of a run: what was refused or flagged. The caller serializes all calls. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/report/report.h"

enum {
    SUMMARY_MAX_LINES = 12,     /* for refusals, and again for flagged files */
    SUMMARY_LINES_PER_RULE = 4, /* so that one noisy rule does not hide the others */
    SUMMARY_MAX_DISTINCT = 10000,
};

struct summary_section {
    struct buffer lines;
    unsigned shown;
    size_t hidden;
};

/* A zeroed summary is empty and ready. */
struct summary {
    struct summary_section refusals;
    struct summary_section flagged;
    struct map seen;       /* hashes of the lines */
    struct map rule_lines; /* how many lines each rule has */
    bool is_in_session;    /* so a later command can ask for the refusals that are not shown */
};

/* What an event was aimed at, as the summary spells it. The caller frees it. */
char *summary_target(const struct event *event);

void summary_add(struct summary *summary, const struct session *session, const struct event *event,
                 const char *target);
void summary_text(const struct summary *summary, bool has_log, struct buffer *out);
void summary_free(struct summary *summary);
