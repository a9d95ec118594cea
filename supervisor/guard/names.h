/* Puts a live change to policy/verdict/names.h, and keeps track of who made which folder. */
#pragma once

#include "supervisor/guard/context.h"

int names_check(struct guard_context *ctx, const struct change *change);

/* Call the first before an allowed change is made, and the second after it. */
void names_prepare(struct guard_context *ctx, const struct change *change);
void names_finish(struct guard_context *ctx, const struct change *change);
