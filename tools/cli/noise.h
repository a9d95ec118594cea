/* How the lists of changes keep what matters in view: the project first, and caches folded away. */
#pragma once

#include <stddef.h>

/*
 * If a path is, or lies in, a cache or a repository's `objects`, the length of that folder's path.
 * Otherwise 0. A folder that holds the project is never one, and no protected name is in one.
 */
size_t noise_folder_length(const char *path, const char *project);
