/*
 * Control files that are written in place, as git writes its pointers. The caller gets a file in
 * memory at a descriptor whose close is trapped; what it wrote is judged and published then.
 */
#pragma once

#include "supervisor/guard/context.h"

enum {
    STAGING_MAX_FILES = 256,
};

/* Makes an open, and returns the caller's descriptor. The guard's mutex is held. */
int staging_open(struct guard_context *ctx, const struct change *change);

/* Reads a publication's contents into the context and judges them. The guard's mutex is held. */
int staging_check(struct guard_context *ctx, const struct change *change);

/* Publishes or reports what was never closed, and frees the rest. */
void staging_free(struct session *session);
