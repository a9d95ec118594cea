/*
 * Finds the git command that a call belongs to. A program can pretend to be git. That gains it
 * nothing, since git itself may only write versions that the user knows.
 */
#pragma once

#include "supervisor/core/call.h"
#include "supervisor/core/status.h"

struct git_process {
    pid_t leader; /* the outermost of the caller's git ancestors that rewrites a worktree */
    bool is_rebase;
    bool trusts_index;   /* it takes a file that was put back for an edited one */
    bool is_stash;       /* the caller works for `git stash`, which also writes without a lock */
    bool is_stash_apply; /* which can end without a further write in the git directory */
};

/* False if the caller is no part of such a command. A fetch or a gc never is. */
bool git_process_find(struct call *call, struct git_process *found);

/* Whether a process calls itself git. git_process_find finds nothing for any other. */
bool git_process_is_git(const struct process_status *status);

/* Whether a path is, or lies in, something named .git. */
bool git_path_is_internal(const char *path);
