/* Spells paths and arguments so that those of two runs can be compared. */
#pragma once

#include "tools/log/activity.h"

/*
 * Adds a text with a mark in place of the run's working directory, $TMPDIR and home. If `is_loose`,
 * numbers, versions, digests and what looks like a random name become a mark too.
 */
void likeness_add(struct buffer *out, const struct activity *activity, const char *text,
                  bool is_loose);
