/*
 * The file tree by absolute path, either as it is or as it would be after one rename, so that a
 * move can be judged by its outcome before it is made. Paths may be of any length.
 */
#pragma once

#include "policy/base/buffer.h"

#include <sys/stat.h>

enum {
    TREE_VIEW_MAX_FILE_SIZE = 4 << 20,
    TREE_VIEW_MAX_LINKS = 40,
};

/* A zeroed view shows the tree as it is. */
struct tree_view {
    const char *from, *to; /* the rename, or NULL */
    bool is_exchange;
    /* An open folder. Lookups below it are quicker, and need no right to search its parents. */
    const char *near_path;
    int near;
    /* A file that is read as if it already had the contents that are proposed for it, or NULL. */
    const char *proposed_path;
    const struct buffer *proposed;
};

char *tree_view_join(const char *folder, const char *name);
char *tree_view_parent(const char *path);

/* Translate a path from after the rename to before it, and back. NULL if it has no counterpart. */
char *tree_view_before(const struct tree_view *view, const char *path);
char *tree_view_after(const struct tree_view *view, const char *path);

/* Whether an error says that there is no such file, rather than that we cannot tell. */
bool tree_view_is_absent(int error);

/* None of these follows a symlink in the last component. */
int tree_view_open(const struct tree_view *view, const char *path, int flags);
int tree_view_stat(const struct tree_view *view, const char *path, struct stat *status);
int tree_view_read(const struct tree_view *view, const char *path, struct buffer *contents);
int tree_view_read_up_to(const struct tree_view *view, const char *path, struct buffer *contents,
                         size_t limit);
int tree_view_read_link(const struct tree_view *view, const char *path, char **text);

/* Tells a file from a later one that reuses its inode number: see fd_birth. */
int64_t tree_view_birth(const struct tree_view *view, const char *path);

/* Whether a folder has an entry, or may have one for all that we can see. */
bool tree_view_may_hold(const struct tree_view *view, const char *folder, const char *name);

/*
 * Resolves `text` from the folder `base`, as if missing folders existed. Calls `visit`, unless
 * NULL, for each step. Stops in /proc, whose links differ for each process. The caller frees the
 * result.
 */
char *tree_view_resolve(const struct tree_view *view, const char *base, const char *text,
                        void (*visit)(const char *path, void *context), void *context);
