/* The `extract` patterns: JavaScript's regular expressions, run by PCRE2, which is loaded here. */
#pragma once

#include "policy/base/buffer.h"

typedef int extract_visitor(const char *capture, size_t length, void *context);

/*
 * Visits the first group of every match, unless it is empty, and returns the number of visits. An
 * error either came from the visitor, or is explained in `fault`, which never quotes the text.
 */
int extract_each(const char *pattern, const struct buffer *text, extract_visitor *visit,
                 void *context, struct buffer *fault);
