/* Grants that undo the sandbox: with them, a run can have something started outside it. */
#pragma once

#include "tools/dry_run/dry_run.h"

/* Adds a NUL-ended warning for each. It asks the dry run, so a denied place gives no warning. */
void hazards_find(struct dry_run *dry_run, struct buffer *warnings);

/*
 * Why a RULE_ALLOW_WRITE or RULE_ALLOW_SOCKET for a resolved path is dangerous, or NULL. It is if
 * the path is, lies in or holds a known place. Deny rules are ignored. `home` may be NULL.
 */
const char *hazards_of_grant(enum rule_kind kind, const char *path, const char *home);
