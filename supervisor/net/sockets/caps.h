/* Tells the user when a call failed for one of stile's own limits, and not for a rule. */
#pragma once

#include "policy/base/scope.h"
#include "supervisor/report/report.h"

/* Records a refusal whose detail names the limit. `name` is the one being looked up, or NULL. */
PRINTF_LIKE(4, 5)
void caps_record(struct session *session, struct actor actor, const char *name, const char *format,
                 ...);

/* Each returns `result`, having recorded the limit that it stands for, if any. */
long caps_check_descriptors(struct call *call, long result); /* of the supervisor's own call */
int caps_check_watch(struct call *call, int result);         /* of watch_add */

#define CAPS_NO_DESCRIPTORS "the supervisor is at its limit of open files (ulimit -Hn)"
