/*
 * Hook installers write their hooks again at each `npm install`. A change that would leave a hook
 * exactly as it is succeeds, and is not made. So does the deletion that a hook manager begins with:
 * the hook stays in place, and the deletion is reported as refused unless the hook is written back.
 *
 * Hold the guard's table lock for the first two functions.
 */
#pragma once

#include "supervisor/guard/context.h"

/* Takes a change that the git guard has refused. Returns 0 if it is a step of such a rewrite. */
int rewrite_admit(struct guard_context *ctx, const struct change *change);

/* The same for ctx->contents, which were written to `entry` in memory. */
int rewrite_admit_contents(struct guard_context *ctx, const struct entry *entry);

/* Reports the hooks that were deleted and not written back. */
void rewrite_report(struct session *session);
