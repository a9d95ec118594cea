/* What has been read about the caller so far in one call. */
#pragma once

#include "supervisor/core/status.h"

#include <limits.h>

/* What a worker keeps open on its latest callers, since a thread makes many calls. Zeroed: none. */
struct kept_caller {
    struct status_file status_file;
    pid_t last_asker; /* of call_borrow_fd */
    pid_t pidfd_tid;
    int pidfd;
};

void caller_forget(struct kept_caller *kept);

struct caller {
    bool has_status;
    bool has_exe;
    struct kept_caller *kept; /* the worker's, or NULL */
    struct process_status status;
    char exe[PATH_MAX];
};
