/* Judges renames that move repositories, or that change where a repository's targets resolve. */
#pragma once

#include "supervisor/guard/context.h"

/* Adds the new paths of the roots in `source` to ctx->moved_roots. ctx->view shows the rename. */
int move_gather(struct guard_context *ctx, const struct entry *source);

/* Judges each repository that the rename affects, as it will be afterwards. */
int move_check(struct guard_context *ctx);

/* After the rename, reads those repositories again. ctx->view shows the tree as it is. */
void move_finish(struct guard_context *ctx, const struct change *change);
