/*
 * Staging, for a git control file that a program writes in place. The program gets a file in memory
 * at a descriptor whose close is trapped. At that close the contents are judged and, if they pass,
 * published under the real name. A duplicate's close is not trapped, so a shell's redirection gets
 * a socket instead (see redirect.h), and the file is published once that is closed.
 */
#pragma once

#include "supervisor/guard/context.h"

enum {
    STAGING_MAX_FILES = 256,
};

/* Stages an open, and returns the descriptor in the caller. The guard's table lock is held. */
int staging_open(struct guard_context *ctx, const struct change *change);

/* Publishes the unclosed files whose writers have gone, or reports why not. Hold no lock. */
void staging_settle(struct session *session);

/* Publishes the files that were never closed, or reports why not, and frees everything. */
void staging_free(struct session *session);
