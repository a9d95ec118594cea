/* denyDelete in a git directory, where git must be able to work and objects must stay whole. */
#pragma once

#include "policy/verdict/files.h"

/* Whether the file may be removed or renamed, although the denyDelete `rule` covers it. */
bool verdict_history_lets_go(const struct file_call *call, const struct file_facts *file,
                             const struct rule *rule);

/* Whether a denyDelete rule makes this an object or pack that cannot be changed. */
bool verdict_history_holds(const struct policy *policy, const struct file_facts *file);
