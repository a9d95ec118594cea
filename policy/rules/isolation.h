/* What an isolated run may read without a grant: the system's folders, and the tools on PATH. */
#pragma once

#include "policy/policy.h"

#define ISOLATION_SOURCE "--isolate"

/*
 * Adds those rules if the builder's switch `isolate` is on. Call it once all grants are added.
 * They open nothing that a deny covers.
 */
int isolation_add_rules(struct policy_builder *builder);
