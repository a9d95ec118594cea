/* The places that --throwaway names. Like $TMPDIR, they start empty and are removed at the end. */
#pragma once

#include "policy/policy.h"

bool throwaway_is_used(const struct policy *policy);

/* Fails, and says why, if one of the places holds something or cannot be used. */
int throwaway_check(const struct policy *policy);

/* Removes whatever is at those places, once no process of the run is left. */
void throwaway_remove(const struct policy *policy);
