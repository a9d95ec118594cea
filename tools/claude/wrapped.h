/* A Claude Code that is wrapped whole, with the claude-code preset. */
#pragma once

#include "policy/presets/presets.h"

/*
 * If the variables give Claude Code a folder, adds `stile hook` to the settings there, so that the
 * model is told of refusals after each tool call, and of refused reads too. A failure only gives a
 * warning.
 */
void wrapped_add_hooks(struct policy_builder *builder, struct preset_variables *variables);
