/* The text of `stile diff`, for a scratch run that keeps it. */
#pragma once

#include "policy/policy.h"
#include "supervisor/undo/inventory.h"

/*
 * Writes every change, with nothing folded and no colour, but no text that `policy` hides. Says why
 * if it fails.
 */
int diff_write(struct inventory *inventory, const struct policy *policy, int fd);
