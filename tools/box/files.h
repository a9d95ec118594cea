/*
 * The driver's access to a box's files, which a hostile job may have arranged. No path leaves
 * `folder` or passes through a symlink, and only regular files are read or written.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Puts the driver's data frames in a new file, which then replaces anything but a folder. It makes
 * the folders above. A path that ends in a slash makes only those.
 */
int box_write(int folder, const char *path, mode_t mode);

/* Sends a file as data frames. -EFBIG if it has more than `limit` bytes. */
int box_read(int folder, const char *path, int64_t limit);

/* Sends a data frame with each name in a folder, a folder's with a slash. -EFBIG as above. */
int box_list(int folder, const char *path, int64_t limit);
