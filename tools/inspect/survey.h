/* All that `stile policy` shows, and its two ways of showing it. */
#pragma once

#include "policy/match/compiled.h"
#include "supervisor/relay/proxies.h"
#include "tools/inspect/inspection.h"

enum {
    SURVEY_SWITCH_COUNT = 7,
};

struct survey_rule {
    const struct rule *rule;
    const char *text;        /* the same from run to run */
    char *path;              /* absolute, with any glob; or NULL */
    const char *srt_ignores; /* why srt on Linux would silently ignore it, or NULL */
};

struct survey {
    ARRAY(struct survey_rule) rules; /* by kind, and then in the order given */
    struct survey_switch {
        const char *name;
        bool is_on;
    } switches[SURVEY_SWITCH_COUNT];
    bool supervised_reads;
    struct buffer reads_reason;
    struct proxies proxies;
    const char *no_proxy; /* or NULL */
};

/* Both add to the inspection's output. */
void survey_add_text(const struct survey *survey, struct inspection *inspection);
void survey_add_json(const struct survey *survey, struct inspection *inspection);
