/* The option --preset. */
#pragma once

#include "tools/cli/options.h"

/* Its `apply`. The `detail` is the offset in the target of a uint32_t, a set of preset_bit. */
int preset_option_take(void *target, const struct option_spec *spec, const char *value);
