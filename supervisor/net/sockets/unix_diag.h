/* Asks the kernel about a Unix socket by its inode, which needs no duplicate of the socket. */
#pragma once

#include <sys/types.h>

/*
 * Finds the inode of the other end: 0 if that is closed or not yet accepted. -ENOENT if there is no
 * such socket, or if the kernel lacks unix_diag.
 */
int unix_diag_peer(ino_t inode, ino_t *peer);
