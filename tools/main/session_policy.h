/*
 * The policy options of `stile run --session`, kept as words that a later command can load again.
 */
#pragma once

#include "tools/policy/options.h"
#include "tools/session/client.h"

struct session_policy {
    struct policy_options *options;
    struct option_spec *specs;
    ARRAY(char *) words;
    struct arena copies;
};

#define AUTO_SESSION_POLICY CLEANUP(session_policy_free)
void session_policy_free(struct session_policy *policy);

/* A table like policy_option_specs, with `policy` as its target, that also notes each option. */
const struct option_spec *session_policy_specs(struct session_policy *policy);

int session_policy_run(struct session_policy *policy, struct run_options *options);
