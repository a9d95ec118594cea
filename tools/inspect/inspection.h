/* What `explain`, `policy` and `doctor` share: a dry run under the settings, and its warnings. */
#pragma once

#include "tools/cli/colour.h"
#include "tools/cli/inside.h"
#include "tools/dry_run/dry_run.h"
#include "tools/policy/options.h"

/* Start with it zeroed. */
struct inspection {
    struct policy_options options;
    bool wants_json;
    int label_width;
    bool is_inside; /* the run that this process is in is asked, in place of a dry run */
    struct query_answer answer;
    struct dry_run dry_run;
    const struct policy *policy;
    struct buffer warnings; /* each ended by a NUL */
    struct buffer out;
};

#define AUTO_INSPECTION CLEANUP(inspection_free)

/* Parses --json and the policy options, as options_parse. `hint` is the advice for a stray word. */
int inspection_parse(struct inspection *inspection, struct usage usage, char **words,
                     const char *hint);

/* Sets and returns `is_inside`: true in a run, unless a policy option was given. */
bool inspection_asks_run(struct inspection *inspection);

/* Loads the settings, and prints every warning. Returns a negative errno after saying why. */
int inspection_load(struct inspection *inspection);
void inspection_free(struct inspection *inspection);

/* Adds an indented line to `out`: a label, padded to `label_width`, and then the text. */
void inspection_add_line(struct inspection *inspection, enum colour colour, const char *label,
                         const char *text);

/* The settings key that lists rules of a kind; "scratch" and "private" for stile's own kinds. */
const char *inspection_kind_name(enum rule_kind kind);

/* Iterates over NUL-ended strings. Pass NULL to get the first; returns NULL after the last. */
const char *inspection_next(const struct buffer *strings, const char *previous);

/* Writes the NUL-ended strings in a buffer as a JSON list. */
void inspection_put_strings(struct buffer *out, const char *key, const struct buffer *strings);
