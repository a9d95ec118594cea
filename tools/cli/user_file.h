/* Edits a file of the user's, such as their settings, safely against crashes and other editors. */
#pragma once

#include "policy/base/buffer.h"

/* Gets empty contents for a missing file. If it returns a negative errno, nothing is saved. */
typedef int user_file_editor(struct buffer *contents, void *context);

/*
 * Reads the file under a lock, and replaces it in one step if the editor changes it. A symlink is
 * followed and stays, the mode stays, and missing folders are made. Prints nothing.
 */
int user_file_edit(const char *path, user_file_editor *edit, void *context);

/* Opens the folder that holds a path, and makes it first if it is missing. */
int user_file_open_parent(const char *path);
