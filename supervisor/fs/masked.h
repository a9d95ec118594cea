/* Masked files: whoever opens one to read it, under whatever name, gets a copy without secrets. */
#pragma once

#include "supervisor/fs/entry.h"

/* Adds to a list, which starts as NULL. The list takes over `file`, open on the resolved `path`. */
int masked_add(struct masked_file **list, const char *path, int file, const struct buffer *shown);
void masked_free(struct masked_file *list);

/* The masked file that has this entry's inode or its path, or NULL. */
const struct masked_file *masked_find(const struct masked_file *list, const struct entry *entry);

/* A new descriptor on the copy. `flags` are those of an open that only reads. */
int masked_open(const struct masked_file *file, int flags);

/* The same for blankRead: an empty file with the mode and the times of the real one. */
int masked_open_blank(const struct stat *real, int flags);
