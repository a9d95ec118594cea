/* `stile log --verify`: whether a log is what stile wrote. */
#pragma once

#include "tools/cli/options.h"

struct verify_options {
    bool is_wanted;
    const char *digest; /* or NULL for the one that stile kept */
};

extern const struct option_spec verify_specs[];

/* Prints the finding, and returns the exit status. */
int verify_log(const char *log, const struct verify_options *options);
