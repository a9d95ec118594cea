/* One run: a command and all that it starts, confined from launch to exit. */
#pragma once

#include "policy/policy.h"
#include "supervisor/core/options.h"

/*
 * Adds the run's own built-in rules, compiles the policy, runs the command, and returns the status
 * to exit with. It has said why if that is RUN_STATUS_FAILED. Call it once, with no other thread.
 */
int run_command(struct policy_builder *builder, const struct run_options *options);
