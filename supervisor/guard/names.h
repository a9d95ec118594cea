/*
 * The guard of editor, shell and agent files. In a folder that the run made, the program that made
 * it may put them there; elsewhere they cannot be made or changed.
 */
#pragma once

#include "supervisor/guard/context.h"

int names_check(struct guard_context *ctx, const struct change *change);

/* Takes note of a change that is about to be made, and of one that was. */
void names_prepare(struct guard_context *ctx, const struct change *change);
void names_finish(struct guard_context *ctx, const struct change *change);
