/* The file side of Unix sockets that have a path. Both functions call call_confirm. */
#pragma once

#include "supervisor/fs/entry.h"

/* Resolves a path as connect does. The entry exists and is pinned, so it needs no lock. */
int fs_find_socket(struct call *call, const char *path, struct entry *entry);

/*
 * Binds the supervisor's `socket` to a caller's path, through change_apply, and fills `made` with
 * the new file's status. getsockname then gives the path as the caller spelled it.
 */
int fs_bind_socket(struct call *call, int socket, const char *path, struct stat *made);
