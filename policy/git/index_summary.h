/* What an index stages, apart from the caches that even `git status` rewrites. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/span.h"

/* Adds bytes that are equal for two indexes that stage the same. False if this is no index. */
bool git_index_summarize(struct span index, struct buffer *out);
