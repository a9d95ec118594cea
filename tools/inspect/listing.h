/* All that `stile policy` shows, and its two ways of showing it. */
#pragma once

#include "policy/match/compiled.h"
#include "supervisor/relay/proxies.h"
#include "tools/inspect/inspection.h"

enum {
    LISTING_SWITCH_COUNT = 10,
};

struct listing_rule {
    const struct rule *rule;
    const char *text;        /* as written, but "$TMPDIR" for that random path */
    char *path;              /* absolute, with any glob; or NULL */
    const char *srt_ignores; /* why srt on Linux would silently ignore it, or NULL */
};

struct listing {
    ARRAY(struct listing_rule) rules; /* by kind, and then in the order given */
    struct listing_switch {
        const char *name;
        bool is_on;
    } switches[LISTING_SWITCH_COUNT];
    bool supervised_reads;
    struct buffer reads_reason;
    struct proxies proxies;
    const char *no_proxy; /* or NULL */
};

/* Both add to the inspection's output. */
void listing_add_text(const struct listing *listing, struct inspection *inspection);
void listing_add_json(const struct listing *listing, struct inspection *inspection);
