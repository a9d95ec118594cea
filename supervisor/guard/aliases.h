/*
 * The other names that protected files had before the run, as a manager of dotfiles gives them:
 * symlinks and hard links in the working directory, the folders above it, and home. Also the
 * targets of symlinks inside protected folders there, and the places that variables move such
 * folders to.
 */
#pragma once

#include "supervisor/guard/context.h"

void aliases_start(struct guard *guard);
void aliases_free(struct guard *guard);

/*
 * The protected path that leads to `path`, or NULL. With `or_through`, also one that only passes
 * through it. The caller frees it.
 */
char *aliases_by_path(const struct guard *guard, const char *path, bool or_through);

/* The protected path that names the same file, or NULL. */
const char *aliases_by_file(const struct guard *guard, const struct stat *status);
