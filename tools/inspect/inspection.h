/* What `explain`, `policy` and `doctor` share: settings, loaded and rehearsed, and their warnings.
 */
#pragma once

#include "tools/dry_run/dry_run.h"
#include "tools/policy/options.h"

/* Zeroed, it is ready for the options. */
struct inspection {
    struct policy_options options;
    bool wants_json;
    bool coloured;
    struct dry_run dry_run;
    const struct policy *policy;
    struct buffer warnings; /* each ended by a NUL */
    struct buffer out;
};

#define AUTO_INSPECTION CLEANUP(inspection_free)

/* --json, for an inspection. */
extern const struct option_spec inspection_json_specs[];

/* Loads the settings, and prints every warning. Returns a negative errno after saying why. */
int inspection_load(struct inspection *inspection);
void inspection_free(struct inspection *inspection);

/* Steps through strings that each end in a NUL: the first after NULL, and NULL after the last. */
const char *inspection_next(const struct buffer *strings, const char *previous);

/* Writes the NUL-ended strings in a buffer as a JSON list. */
void emit_strings(struct buffer *out, const char *key, const struct buffer *strings);
