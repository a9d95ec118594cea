/* Renames that carry repositories, or change where the paths that repositories name will lead. */
#pragma once

#include "supervisor/guard/inquiry.h"

/*
 * Notes in inquiry->moved_roots where the repositories inside `source` will be. The inquiry's view
 * shows the rename.
 */
int move_gather(struct inquiry *inquiry, const struct entry *source);

/* Judges each repository that the rename bears on, as it will be afterwards. */
int move_check(struct inquiry *inquiry);

/* Learns the repositories in their new places. The inquiry's view shows the tree as it is. */
void move_finish(struct inquiry *inquiry, const struct change *change);
