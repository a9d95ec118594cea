/* The options of `stile run` that a program needs to drive a session. See docs/sessions.md. */
#pragma once

#include "supervisor/core/options.h"
#include "tools/cli/options.h"

/* The target is a struct run_options. */
extern const struct option_spec session_option_specs[];

/* Says why, and fails, if those options do not go with the others. */
int session_options_check(const struct run_options *options);
