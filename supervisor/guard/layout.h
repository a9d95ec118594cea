/* Recognizes git directories, and finds the role that a path has for git. */
#pragma once

#include "supervisor/guard/context.h"

enum folder_state {
    FOLDER_ORDINARY,
    FOLDER_RESERVED, /* below modules/ or worktrees/, where git will make a git directory */
    FOLDER_GIT_DIR,
};

enum role {
    ROLE_NONE,
    ROLE_HOOKS,
    ROLE_SAMPLE,
    ROLE_HOOK,
    ROLE_STATE_FOLDER, /* of a rebase, or a series of picks or patches */
    ROLE_COPY,         /* the supervisor's own, about to be published */
    ROLE_OBJECT_NAME,
    ROLE_REMOTE, /* `remotes` or `branches`, or a file in one: the old way to define a remote */
    /* From here on, files whose contents are judged. */
    ROLE_DOT_GIT,
    ROLE_CONFIG,
    ROLE_COMMONDIR,
    ROLE_BACK_POINTER, /* the `gitdir` file of a linked worktree */
    ROLE_TODO,
    ROLE_STRATEGY,
    ROLE_OPTIONS,
    ROLE_APPLY_OPTIONS,
    ROLE_INDEX,
    ROLE_LFS_HOOK, /* one of git-lfs's own hooks, or the free place of one */
};

enum {
    LAYOUT_MAX_INDEX_SIZE = 512 << 20,
};

#define LAYOUT_SHARED_INDEX "sharedindex.*"

#define LAYOUT_COPY_PREFIX ".stile-copy-"

struct control_file {
    const char *folder; /* inside the git directory, or NULL */
    const char *name;
    enum role role;
};

/* Ends with a NULL name. */
extern const struct control_file layout_control_files[];

/* Whether a path has one of the names by which git recognizes a git directory. */
bool layout_is_marker(const char *path);

/* Whether a folder has the names that make a git directory, counting `added` unless it is NULL. */
bool layout_is_complete(const struct tree_view *view, const char *folder, const char *added);

enum folder_state layout_state(const struct guard_context *ctx, const char *folder);

/* Whether a path ends in `modules` or `worktrees`, where one git directory holds others. */
bool layout_is_nest(const char *path);

/* Whether a path lies below such a folder of a git directory. */
bool layout_is_nested(const struct guard_context *ctx, const char *path);

/* The folder X for a path X/worktrees/NAME, else NULL. The caller frees it. */
char *layout_worktree_owner(const char *path);

/* This makes no system call unless the path contains one of git's names. */
enum role layout_role(const struct guard_context *ctx, const char *path);

/* Whether a folder may hold more than samples and git-lfs's hooks. A missing one does not. */
bool layout_has_hooks(const struct tree_view *view, const char *folder);

/* Whether a folder holds anything at all, or cannot be listed. */
bool layout_has_entries(const struct tree_view *view, const char *folder);

/* Whether a path is a regular file with the name and the text of one of git-lfs's hooks. */
bool layout_is_lfs_hook(const struct tree_view *view, const char *path);

/* The folders for ROLE_REMOTE, ending with NULL. */
extern const char *const layout_remote_folders[];

/* The most that is read of a file in order to judge it. */
size_t layout_size_limit(enum role role);

/*
 * Whether a name could be an object's. A symbolic ref can make git write such a name into
 * `commondir`, and a folder so named in the git directory would then supply hooks and config.
 */
bool layout_is_object_name(const char *name);

/* False for a document in a folder of hooks that none of the hooks uses. */
bool layout_is_more_than_document(const struct tree_view *view, const char *folder,
                                  const char *name);

/* Whether a name in a folder of hooks is that of a sample or a document, which git never runs. */
bool layout_is_sample(const char *name);
