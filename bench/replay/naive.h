/*
 * The rules for paths, stated as plainly as they can be: every rule is tried on every path, with
 * fnmatch. It is the model in the matcher's property test. It folds and counts bytes, not
 * characters, so it may differ on names that are not ASCII.
 */
#pragma once

#include "bench/replay/evaluator.h"

extern const struct evaluator evaluator;
extern const struct host_evaluator host_evaluator;

/* Whether the rule with this index covers a path, or lies below it. */
bool naive_concerns(const void *state, size_t index, const char *path);
