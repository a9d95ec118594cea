/* Renames that carry repositories, or change where the paths that repositories name will lead. */
#pragma once

#include "supervisor/guard/context.h"

/*
 * Notes in inquiry->moved_roots where the repositories inside `source` will be. The inquiry's view
 * shows the rename.
 */
int move_gather(struct guard_context *ctx, const struct entry *source);

/* Judges each repository that the rename bears on, as it will be afterwards. */
int move_check(struct guard_context *ctx);

/* Learns the repositories in their new places. The inquiry's view shows the tree as it is. */
void move_finish(struct guard_context *ctx, const struct change *change);
