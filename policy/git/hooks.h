/* Recognizes hooks by their text: git-lfs's own, and those that start a hook manager. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/map.h"

/* The word for --allow-protected that lifts the guard on the files of hook managers. */
#define GIT_MANAGERS_WORD "hook-managers"

/* The hooks that git-lfs installs, ending with NULL. */
extern const char *const git_lfs_hook_names[];

bool git_hook_has_lfs_name(const char *name);

/* Whether a name in a folder of hooks is a text for people, such as README.md. */
bool git_hook_is_document(const char *name);

/* Whether a hook is, byte for byte, what a release of git-lfs writes under that name. */
bool git_hook_is_lfs(const char *name, const struct buffer *contents);

/*
 * Adds to the keys of `names` each file or folder from which a manager that `text` mentions takes
 * its commands. A name is relative to the worktree, unless it is absolute or starts with "~/" or
 * GIT_IN_GIT_DIR.
 */
void git_manager_files(const char *text, struct map *names);

#define GIT_IN_GIT_DIR "$GIT_DIR/"

/* Whether a hook starts prek, which also takes commands from the folders below the worktree. */
bool git_hook_starts_prek(const char *text);

/* The names that prek looks for in each folder, ending with NULL. */
extern const char *const git_prek_names[];
