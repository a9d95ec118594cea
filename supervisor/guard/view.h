/*
 * The file tree by absolute path, either as it is or as it would be after one rename, so that a
 * move can be judged by its outcome before it is made. Paths may be of any length.
 */
#pragma once

#include "policy/base/buffer.h"

#include <stdbool.h>
#include <sys/stat.h>

enum {
    VIEW_MAX_FILE_SIZE = 4 << 20,
    VIEW_MAX_LINKS = 40,
};

/* A zeroed view shows the tree as it is. */
struct view {
    const char *from, *to; /* the rename, or NULL */
    bool is_exchange;
    /* A folder already open, which is quicker and needs no right to search those above it. */
    const char *near_path;
    int near;
    /* A file that is read as if it already had the contents that are proposed for it, or NULL. */
    const char *proposed_path;
    const struct buffer *proposed;
};

char *view_join(const char *folder, const char *name);
char *view_parent(const char *path);

/* Where what the view shows at `path` is now, and the reverse. NULL if there is no such place. */
char *view_before(const struct view *view, const char *path);
char *view_after(const struct view *view, const char *path);

/* Whether an error says that there is no such file, rather than that we cannot tell. */
bool view_is_absent(int error);

/* None of these follows a symlink in the last component. */
int view_open(const struct view *view, const char *path, int flags);
int view_stat(const struct view *view, const char *path, struct stat *status);
int view_read(const struct view *view, const char *path, struct buffer *contents);
int view_read_up_to(const struct view *view, const char *path, struct buffer *contents,
                    size_t limit);
int view_read_link(const struct view *view, const char *path, char **text);

/* Whether a folder has an entry, or may have one for all that we can see. */
bool view_may_hold(const struct view *view, const char *folder, const char *name);

/*
 * Where `text` leads from the folder `base`, or would if the missing folders were made. Tells
 * `visit`, unless NULL, of each step. Stops in procfs, whose links differ for each process.
 */
char *view_resolve(const struct view *view, const char *base, const char *text,
                   void (*visit)(const char *path, void *context), void *context);
