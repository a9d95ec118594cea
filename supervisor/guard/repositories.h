/* The repositories that the run has come near, found through the folders above what it changes. */
#pragma once

#include "supervisor/guard/context.h"

enum {
    REPOSITORIES_MAX = 1 << 16,
    REPOSITORIES_MAX_SEARCHED = 1 << 13,
    /* How long a folder is taken to be as it was, in case the user changes it from outside. */
    REPOSITORIES_SEARCH_SECONDS = 2,
};

/* Each takes an inquiry whose view shows the tree as it is. */

/* Learns the user's settings and the repository that the run started in. */
void repositories_start(const struct guard_context *ctx);
void repositories_free(struct repositories *known);

/* Learns of the repositories above a path. Makes no system call if its folder was searched. */
void repositories_search(const struct guard_context *ctx, const char *path);

/* Notes a folder that has nothing to find, because it was just made. */
void repositories_skip(struct repositories *known, const char *folder);

/* Learns what the repository in or at a folder leads to now, if there is one. */
void repositories_learn(const struct guard_context *ctx, const char *folder);

/* Keeps a folder under guard as a git directory, whatever it is renamed to or loses. */
void repositories_mark(const struct guard_context *ctx, const char *git_dir);
void repositories_unmark(struct repositories *known, const struct stat *status);

/* Learns again each repository whose folder is a key of `roots`; "" is the user's own settings. */
void repositories_learn_each(const struct guard_context *ctx, const struct map *roots);

/*
 * Learns again the repositories whose leads bear on a path, or on the file that `status` describes
 * unless it is NULL. That drops the leads that they no longer have. Returns whether there were any.
 */
bool repositories_refresh_at(const struct guard_context *ctx, const char *path,
                             const struct stat *status);

/* Forgets the repository in or at a folder, if one was known and is gone. */
void repositories_note_loss(const struct guard_context *ctx, const char *folder);

bool repositories_are_too_many(const struct repositories *known);

/* Whether a path is, or is a folder above, the config of the repository that the run started in. */
bool repositories_hold_own_config(const struct repositories *known, const char *path);
