/* Changes a file of the user's, such as their settings, so that a crash or a rival loses nothing.
 */
#pragma once

#include "policy/base/buffer.h"

/* Edits the contents, which are empty for a missing file. A negative errno leaves the file alone.
 */
typedef int user_file_editor(struct buffer *contents, void *context);

/*
 * Reads the file under a lock, and replaces it in one step if the editor changes it. A symlink is
 * followed and stays, the mode stays, and missing folders are made. Prints nothing.
 */
int user_file_edit(const char *path, user_file_editor *edit, void *context);

/* Opens the folder that holds a path, and makes it first if it is missing. */
int user_file_open_parent(const char *path);
