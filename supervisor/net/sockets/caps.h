/* Tells the user when a call failed for one of stile's own limits, and not for a rule. */
#pragma once

#include "policy/base/scope.h"
#include "supervisor/report/report.h"

/* Records a refusal whose detail names the limit. `name` is the one being looked up, or NULL. */
PRINTF_LIKE(4, 5)
void caps_record(struct session *session, struct actor actor, const char *name, const char *format,
                 ...);

/* Each returns `result`. If that errno means that a limit was met, it is recorded first. */
long caps_check_descriptors(struct call *call, long result); /* for a call by the supervisor */
int caps_check_watch(struct call *call, int result);         /* for watch_add */

#define CAPS_NO_DESCRIPTORS "the supervisor is at its limit of open files (ulimit -Hn)"
