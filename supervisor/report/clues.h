/*
 * What a refused call shows of its program's next steps. Only advice depends on it, never a
 * verdict.
 */
#pragma once

#include "supervisor/core/call.h"

/* Whether it makes a new file or folder that is only its owner's, as temporary ones are. */
bool clues_show_private_entry(const struct call *call);

/*
 * An argument of the calling program that lies below a folder, as for `mkdir -p`, or NULL. Free it.
 */
char *clues_find_goal(struct call *call, const char *folder);

/*
 * The folder above `path` that a caller named rm was given to remove, or NULL. The caller frees it.
 */
char *clues_find_tree(struct call *call, const char *path);
