/* What a report holds. report.c records events in it, and lifecycle.c begins and ends it. */
#pragma once

#include "supervisor/report/audit.h"
#include "supervisor/report/lineage.h"
#include "supervisor/report/refusals.h"
#include "supervisor/report/summary.h"
#include "supervisor/report/suspects.h"
#include "supervisor/report/written.h"

/* Whose refusals are summed up together: a run, or one command of a named session. */
struct hearer {
    struct summary summary;
    struct buffer command; /* the command line, for ignoreViolations to match */
    struct buffer words;   /* the same, each ended by a NUL */
    bool has_failed;
    struct suspects suspects;
    struct advisor advisor; /* made at the first refusal */
    struct timespec started;
    struct refusals *refusals; /* for its result; NULL if it has none */
};

struct report {
    report_listener *_Atomic listener; /* or NULL. A session may get one midway */

    /* Held from report_intent to report_outcome, so the log has the changes in their order. */
    pthread_mutex_t log_lock;
    bool has_log;
    bool log_failed;
    char *log_path;
    struct audit audit;
    const struct event *intent;
    struct written written;
    struct lineage *lineage; /* has its own lock */

    pthread_mutex_t summary_lock;
    struct hearer run; /* in a named session: for the processes of no running command */
    struct map jobs;   /* from a leader's pid to a struct hearer */
};

/* Takes the result of a write to the log. After a failure, nothing more is written or allowed. */
int report_check_write(struct session *session, int error);

struct advisor *report_advisor_of(const struct session *session, struct hearer *hearer);
