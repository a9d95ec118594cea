/* Grants that undo the sandbox: with them, a run can have something started outside it. */
#pragma once

#include "tools/dry_run/dry_run.h"

/* Adds a NUL-ended warning for each. It asks the dry run, so a denied place gives no warning. */
void hazards_find(struct dry_run *dry_run, struct buffer *warnings);
