/* The difference between two texts, as the hunks of a unified diff. */
#pragma once

#include "policy/base/buffer.h"

enum {
    /* Beyond this many added and removed lines, all between the first and last is one change. */
    LINES_MAX_EDITS = 2000,
};

/* Neither text holds a NUL. What is added is safe on a terminal. */
void lines_add_hunks(struct buffer *out, bool coloured, const struct buffer *before,
                     const struct buffer *after);
