/*
 * The paths in git's index. Git checks a path when it enters the index and trusts it from then on,
 * so `git restore` would write a forged one into .git/hooks or outside the worktree.
 */
#pragma once

#include "policy/base/buffer.h"

/*
 * Whether each path that git could read from an index stays in the worktree and out of any .git. If
 * not, says which in `offence`. An absolute path counts if `is_in_root` finds its first component.
 */
bool git_index_passes(const struct buffer *index, bool (*is_in_root)(const char *name),
                      struct buffer *offence);
