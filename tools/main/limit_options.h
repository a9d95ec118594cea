/* --timeout and the --max options. Their target is an array of LIMIT_COUNT limits. */
#pragma once

#include "tools/cli/options.h"

extern const struct option_spec limit_option_specs[];
