/*
 * Refuses symlinks inside a git directory. Git writes logs, messages and state through them, with
 * text that the run can choose. A link to a hook or to ~/.bashrc would make git write that file.
 */
#pragma once

#include "supervisor/guard/context.h"

/* Judges a symlink that is to be at `path`. `text` may be NULL if it is not known. */
int links_check_one(struct guard_context *ctx, const char *path, const char *text);

/* Judges the symlinks in a folder that is to be at `to`. */
int links_check_arrival(struct guard_context *ctx, const struct entry *source, const char *to);

/* Judges the symlinks in a folder that is about to become a git directory. */
int links_check_git_dir(struct guard_context *ctx, const char *folder);
