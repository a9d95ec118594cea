/* The known repositories. They are found by looking in the folders above each changed path. */
#pragma once

#include "supervisor/guard/context.h"

enum {
    REPOSITORIES_MAX = 1 << 16,
    REPOSITORIES_MAX_SEARCHED = 1 << 13,
    /* A folder is searched again after this long, in case the user changed it from outside. */
    REPOSITORIES_SEARCH_SECONDS = 2,
};

/* In each of these, ctx->view must show the tree as it is. */

/* Reads the global config, and the repository that the run started in. */
void repositories_start(const struct guard_context *ctx);
void repositories_look_again(const struct guard_context *ctx);
void repositories_free(struct repositories *known);

/* Finds the repositories above a path. Makes no system call if its folder was searched lately. */
void repositories_search(const struct guard_context *ctx, const char *path);

/* Whether repositories_search would have nothing to do for this path. */
bool repositories_have_searched(const struct repositories *known, const char *path);

/* Marks a folder as searched. A folder that was just created has nothing to find. */
void repositories_skip(struct repositories *known, const char *folder);

/* Reads the repository whose root is `folder`, if there is one, and replaces its targets. */
void repositories_learn(const struct guard_context *ctx, const char *folder);

/* Keeps a folder under guard as a git directory, whatever it is renamed to or loses. */
void repositories_mark(const struct guard_context *ctx, const char *git_dir);
void repositories_unmark(struct repositories *known, const struct stat *status);

/* Calls repositories_learn for each key of `roots`. The key "" stands for the global config. */
void repositories_learn_each(const struct guard_context *ctx, const struct map *roots);

/*
 * Reads again each repository with a target at, below or above `path`, or for the file of `status`
 * unless that is NULL. This drops their stale targets. Returns whether there were any.
 */
bool repositories_refresh_at(const struct guard_context *ctx, const char *path,
                             const struct stat *status);

/* Forgets the repository in or at a folder, if one was known and is gone. */
void repositories_note_loss(const struct guard_context *ctx, const char *folder);

bool repositories_are_too_many(const struct repositories *known);

/* Whether a path is, or is a folder above, the config of the repository that the run started in. */
bool repositories_hold_own_config(const struct repositories *known, const char *path);
