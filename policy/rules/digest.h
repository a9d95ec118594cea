/* Tells whether two builders were given the same settings. */
#pragma once

#include "policy/policy.h"

/*
 * A number that differs if the rules or switches do. It ignores where a rule was written, and the
 * rules that stile derives from what is on disk. It does not resist chosen collisions.
 */
uint64_t policy_builder_digest(const struct policy_builder *builder);

const char *policy_builder_cwd(const struct policy_builder *builder);
