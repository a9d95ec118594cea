/*
 * Descriptors that a thread has finished with. Their numbers are usually adjacent, so one
 * close_range closes several. That is done before each answer, and before the command starts.
 */
#pragma once

#include "policy/base/scope.h"

#define AUTO_DEFERRED_FD CLEANUP(close_later)

/* Takes a descriptor, which may be -1, out of its variable. */
void close_later(int *fd);

void close_deferred(void);
