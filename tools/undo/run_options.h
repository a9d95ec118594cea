/* The options of `stile run` that make it undoable. Their target is a struct run_options. */
#pragma once

#include "supervisor/core/options.h"
#include "tools/cli/options.h"

extern const struct option_spec undo_option_specs[];

/* Checks the options together, and sets `state_folder`, which the caller frees. */
int undo_options_finish(struct run_options *options);
