/* Rebuilds the policy that an audit log says was in force. It reads no file and no setting. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

struct logged_policy {
    const char *json; /* the `policy` of a `start` or `rules` record; it may be followed by more */
    const char *cwd;  /* and `home`, which may be NULL: from the run's `start` */
    const char *home;
    const struct policy *added; /* whose rules and switches come on top; or NULL */
};

/* On failure, adds the cause to `why`. */
int logged_policy_compile(const struct logged_policy *logged, struct policy **policy,
                          struct buffer *why);
