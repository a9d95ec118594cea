/* What has been read about the caller so far in one call. */
#pragma once

#include "supervisor/core/status.h"

#include <limits.h>

struct caller {
    bool has_status;
    bool has_exe;
    struct status_file *status_file; /* the worker's, or NULL */
    struct process_status status;
    char exe[PATH_MAX];
};
