/*
 * Makes a git command that rewrites a worktree whole or nothing. Git carries on after a refused
 * write, so a plain refusal would leave the tree half changed.
 *
 * While such a command runs, all that it replaces is kept (backup.h). Where the guard refuses it a
 * protected file, the supervisor takes the new version in memory. One that the user knows (store.h)
 * is put in place. Any other is only noted, and the file on disk is not touched, not even deleted.
 * When git then comes to record its work, everything is put back and git fails.
 */
#pragma once

#include "supervisor/fs/files.h"

/* Opens the store, and so comes before the supervisor confines itself. */
struct checkouts *checkouts_new(struct command *command);

/* The store's folder, or a negative errno. */
int checkouts_store(const struct checkouts *checkouts);

/* For each command, and holding no lock. The first need not come before the command starts. */
void checkouts_command_starts(struct session *session);
void checkouts_command_ended(struct session *session);

/* Call it after the last process has ended, and before guard_free. */
void checkouts_free(struct session *session);

extern const struct change_interceptor checkouts_interceptor;

/* Trapped only for the descriptors of staged files. */
call_handler checkout_close, checkout_stat;
