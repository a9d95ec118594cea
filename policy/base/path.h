/* Paths as text. Nothing here looks at the file system. */
#pragma once

#include "policy/base/buffer.h"

/* Whether `path` is `folder` or lies below it. Both are absolute and normalized. */
bool path_is_within(const char *path, const char *folder);

/* The last component of a normalized path: "" for the root. */
const char *path_last_name(const char *path);

/* Adds one component to the absolute path in `path`, or takes the last one away. */
void path_push(struct buffer *path, const char *name, size_t length);
void path_pop(struct buffer *path);

/* `path`, with `folder` before it if it is relative. The caller frees it. */
char *path_absolute(const char *folder, const char *path);
