/* How to allow what was refused, in words that suit the way in which the run was started. */
#pragma once

#include "supervisor/core/session.h"

/*
 * Adds a phrase that starts with "allow it" or "the user can", for a rule that has a flag.
 * `subject` is the path, name or host that would have to be allowed.
 */
void advice_add(struct buffer *out, const struct session *session, const struct rule *rule,
                const char *subject);
