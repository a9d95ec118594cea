/* Landlock's system calls, and the rights that count as writing on this host. */
#pragma once

#include "supervisor/core/host.h"

/* Makes one system call and touches no memory, so a vfork child may call it. */
int landlock_enter(int ruleset);

/*
 * Makes a ruleset that refuses reads, writes, and all that this host's Landlock can refuse of
 * sockets and signals, except for an automatic UDP port. Returns its descriptor.
 */
int landlock_new_full_ruleset(const struct host *host);

uint64_t landlock_write_rights(const struct host *host);
uint64_t landlock_file_write_rights(const struct host *host);
int landlock_allow(int ruleset, int fd, uint64_t rights);
int landlock_allow_path(int ruleset, const char *path, uint64_t rights);
