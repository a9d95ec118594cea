/*
 * Recognizes the paths to which an undo must not restore anything that another run could have
 * written. An undo has no policy to ask, so this errs on the side of too many.
 */
#pragma once

#include <stdbool.h>

/* Objects are most of a repository's size. Any run may write them, so they are not guarded. */
bool guarded_is_git_object(const char *path);

/* Whether a path is, or lies below, a protected name or `.git`. `home` may be NULL. */
bool guarded_path(const char *path, const char *home);

/* The same for a path whose last name lies in `folder`, which may also be a bare repository. */
bool guarded_place(int folder, const char *path, const char *home);
