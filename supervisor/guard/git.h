/*
 * The guard of git's control files. It keeps one thing true: no folder that git would take for a
 * git directory holds, or leads to, a hook, setting or step of the run's making that runs a
 * program.
 */
#pragma once

#include "supervisor/guard/context.h"

/* Whether a change may give other names a new meaning, and so must not overlap with any other. */
bool git_guard_needs_gate(const struct change *change);

int git_guard_check(struct guard_context *ctx, const struct change *change);

/* Judges a file that is to be put at `path` with the inquiry's contents. */
int git_guard_check_contents(struct guard_context *ctx, const char *path);

/* Takes note of a change that was made. */
void git_guard_finish(struct guard_context *ctx, const struct change *change);

/* Takes note of a name that was made or given another file. */
void git_guard_note_name(const struct guard_context *ctx, const char *path, bool is_new);
