/* Follows a repository's pointers, links and settings as git would, to gather what they lead to. */
#pragma once

#include "supervisor/guard/context.h"

/* Adds the leads of the repository that a folder holds or is. Returns whether there is one. */
bool follow_root(const struct guard_context *ctx, const char *folder, struct targets *targets);

/* Adds the leads that a git directory would have with a worktree, which may be NULL. */
void follow_repository(const struct guard_context *ctx, const char *git_dir, const char *worktree,
                       struct targets *targets);

/* Adds the leads of the system's and the user's own settings. */
void follow_global(const struct guard_context *ctx, struct targets *targets);

/* Follows a pointer's text from a folder, and adds the way and the target. The caller frees it. */
char *follow_pointer(const struct guard_context *ctx, const char *folder, const char *text,
                     struct targets *targets);

/* The git directory that a folder's .git is or leads to, or NULL. The caller frees it. */
char *follow_git_dir(const struct guard_context *ctx, const char *folder, struct targets *targets);

/* The directory that has a git directory's hooks and config, which is often itself. */
char *follow_common_dir(const struct guard_context *ctx, const char *git_dir,
                        struct targets *targets);
