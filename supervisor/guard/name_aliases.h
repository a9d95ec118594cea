/*
 * Other names that protected files had before the run, such as those a dotfile manager gives them.
 * They are found from the symlinks and hard links in the working directory, the folders above
 * it and home, from the symlinks inside protected folders there, and from environment variables
 * that relocate such folders.
 */
#pragma once

#include "supervisor/guard/context.h"

void name_aliases_search(struct guard *guard);
void name_aliases_free(struct guard *guard);

/*
 * The protected path that resolves to `path`, or NULL. The caller frees it. With `or_through`, a
 * protected path that only passes through `path` counts too.
 */
char *name_aliases_by_path(const struct guard *guard, const char *path, bool or_through);

/* The protected path that names the same file, or NULL. */
const char *name_aliases_by_file(const struct guard *guard, const struct stat *status);
