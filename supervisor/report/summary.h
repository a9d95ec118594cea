/* The summary at the end of a run: what was refused or flagged. The caller serializes all calls. */
#pragma once

#include "supervisor/report/refusals.h"
#include "supervisor/report/remedy.h"

enum {
    SUMMARY_MAX_LINES = 12,     /* for refusals, and again for flagged files */
    SUMMARY_LINES_PER_RULE = 4, /* so that one noisy rule does not hide the others */
    SUMMARY_CROWD = 2,          /* names in one folder, after which the folder is advised */
    SUMMARY_MAX_DISTINCT = 10000,
};

/* The order in which lines are shown. The last two are shown only if the command fails. */
enum summary_rank {
    RANK_PRESET, /* its advice may well lift the other refusals too */
    RANK_REFUSAL,
    RANK_SUSPECT,
    RANK_PROBE,
    RANK_COUNT,
};

struct summary_line {
    char *refusal;
    char *remedy;  /* or NULL */
    char *granted; /* the path of a write grant, or NULL */
    bool is_grant; /* other refusals with the same remedy are counted in `more` */
    size_t more;
    const struct rule *rule;
};

struct summary_section {
    struct summary_line lines[SUMMARY_MAX_LINES];
    size_t count;
    size_t hidden;
};

/* A zeroed summary is empty and ready. */
struct summary {
    struct summary_section refusals[RANK_COUNT];
    struct summary_section flagged;
    struct map seen; /* hashes of the lines */
};

/* What an event was aimed at, as the summary spells it. The caller frees it. */
char *summary_target(const struct event *event);

/* Whether the lines so far advise writing several other names in the folder of this path. */
bool summary_is_crowded(const struct summary *summary, const char *path);

void summary_add(struct summary *summary, const struct rule *rule, const struct refusal *refusal,
                 const struct remedy *remedy);

/* Adds a refusal that the supervisor did not see, but that would explain the command's failure. */
void summary_add_suspect(struct summary *summary, const struct refusal *refusal,
                         const struct remedy *remedy);
void summary_add_flagged(struct summary *summary, const char *path);

/* The two texts say where to find the refusals, and the flagged files, that are not shown. */
void summary_text(const struct summary *summary, bool has_failed, const char *more_refusals,
                  const char *more_flagged, struct buffer *out);
void summary_free(struct summary *summary);
