/* The rules on environment variables: which are denied, which are kept, and which are set. */
#pragma once

#include "policy/policy.h"

/* Checks and adds a RULE_DENY_VARIABLE or a RULE_ALLOW_VARIABLE. */
struct rule_spec;
int variables_add(struct policy_builder *builder, const struct rule_spec *spec);

/* The value that a rule sets a variable to, or else the one that this process has; or NULL. */
const char *variables_find(const struct policy_builder *builder, const char *name);

/* The next three take an entry of an environment, "NAME=VALUE". */

bool variables_is_denied(const struct policy *policy, const char *entry);

/* Whether it stays where the environment is cleared: it is a basic one, or a rule names it. */
bool variables_is_kept(const struct policy *policy, const char *entry);

/* The entry that the last rule for its name puts in its place, or NULL. */
const char *variables_replacement(const struct policy *policy, const char *entry);

/* The entry that the rule at `index` sets, unless a later rule overrides it; or NULL. */
const char *variables_set_by(const struct policy *policy, size_t index);
