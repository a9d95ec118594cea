/* Finds a repository's targets, by following its pointers, symlinks and config as git would. */
#pragma once

#include "supervisor/guard/context.h"

/* Adds the targets of the repository whose root is `folder`. Returns whether there is one. */
bool follow_root(const struct guard_context *ctx, const char *folder, struct targets *targets);

/* Adds the targets that a git directory would have with a worktree, which may be NULL. */
void follow_repository(const struct guard_context *ctx, const char *git_dir, const char *worktree,
                       struct targets *targets);

/* Adds the targets of the system config and the user's global config. */
void follow_global(const struct guard_context *ctx, struct targets *targets);

/* Resolves a pointer's text from `folder`, and adds each step and the end. The caller frees it. */
char *follow_pointer(const struct guard_context *ctx, const char *folder, const char *text,
                     struct targets *targets);

/* The git directory that a folder's .git is or leads to, or NULL. The caller frees it. */
char *follow_git_dir(const struct guard_context *ctx, const char *folder, struct targets *targets);

/* The folder that holds a git directory's hooks and config, often itself. The caller frees it. */
char *follow_common_dir(const struct guard_context *ctx, const char *git_dir,
                        struct targets *targets);
