/* Grants that undo the sandbox: with them, a run can have something started outside it. */
#pragma once

#include "tools/dry_run/dry_run.h"

/* Adds a sentence and a NUL for each. They come from verdicts, so a deny or a guard lifts them. */
void hazards_find(struct dry_run *dry_run, struct buffer *warnings);

/*
 * The danger in one RULE_ALLOW_WRITE or RULE_ALLOW_SOCKET for a resolved path that is such a place,
 * lies in one or holds one, whatever else is denied; or NULL. `home` may be NULL.
 */
const char *hazards_of_grant(enum rule_kind kind, const char *path, const char *home);
