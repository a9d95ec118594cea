/* `--control-fd`: a descriptor that steers the run, and that the run must never get at. */
#pragma once

#include "policy/policy.h"
#include "supervisor/core/options.h"

/*
 * Adds the descriptor to the channels, and a rule for its file if it has one. With `talks`, a
 * socket is sent questions and refusals. Call it once the kept descriptors are known. Says why if
 * it fails.
 */
int control_fd_add(int fd, bool talks, struct run_options *options, struct policy_builder *builder);
