/* `--control-fd`: a descriptor that changes a run's domain lists. The run must never reach it. */
#pragma once

#include "policy/policy.h"
#include "supervisor/core/options.h"

/*
 * Adds the descriptor to the run's channels, and protects its file if it has one. With `talks`, a
 * socket is also sent questions and refusals. Call it after `kept_fds` is set. Prints any error.
 * A named session takes only a socket, and needs no `builder`.
 */
int control_fd_add(int fd, bool talks, struct run_options *options, struct policy_builder *builder);
