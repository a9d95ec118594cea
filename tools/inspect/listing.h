/* What a policy holds, in the words of a settings file. */
#pragma once

#include "policy/policy.h"

/* The key whose list a kind of rule stands in; "scratch" and "private" for stile's own kinds. */
const char *listing_kind_name(enum rule_kind kind);

/* A rule's absolute path with any glob, for the caller to free; NULL if it is no path. */
char *listing_full_path(const struct policy *policy, size_t index);

/* Gives a pair from ignoreViolations, or returns false past the last. */
bool listing_muting(const struct policy *policy, size_t index, const char **command,
                    const char **target);
