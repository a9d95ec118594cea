/* Keeps a run from its result file. `path` is that of result_path, and may be NULL. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

/* Adds the rules for the file, and so for the folders above it. */
int result_path_protect(const char *path, struct policy_builder *builder);

/* Fails, and adds the reason to `why`, if the run could make the path lead to another file. */
int result_path_check(const char *path, const struct policy *policy, struct buffer *why);
