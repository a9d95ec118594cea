/* Measures and removes a tree that a hostile run has made, and may still be changing. */
#pragma once

#include <stdint.h>

/* The bytes that it takes on disk, as far as its folders can be read. */
int64_t cache_tree_size(const char *path);

/* Removes an entry of `parent`, at any depth and whatever the modes. It follows no symlink. */
int cache_tree_remove(int parent, const char *name);
