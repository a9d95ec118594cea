/* Which commands of a run get a line of their own on a terminal. */
#pragma once

#include "tools/log/activity.h"

struct outline_entry {
    uint32_t host;   /* the command under which this one's doings are listed: often itself */
    uint32_t folded; /* how many others have this one as their host */
    bool is_crowd;   /* it stands for its siblings of the same program, and all below them */
};

/*
 * One entry for each command, to be freed. A notable command always keeps its line. Unless
 * `shows_all`, others lose it in a crowd of siblings or very deep in the tree.
 */
struct outline_entry *outline_make(const struct process_tree *tree, bool shows_all);
