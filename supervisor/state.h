/* What the supervisor's threads share during a run. Each part brings its own lock. */
#pragma once

#include "policy/policy.h"
#include "supervisor/run.h"

#include <stdatomic.h>
#include <sys/types.h>

/* What the kernel and the filters around stile let it use. */
struct features {
    int landlock_abi;
    bool can_take_fds; /* pidfd_getfd works; Docker's default profile refuses it */
    bool thread_pidfds;
    bool sync_wake_up;
    bool restart_before_receive;
};

struct run {
    const struct run_options *options;
    const struct policy *policy;
    struct features features;
    bool supervised_reads;
    unsigned filter_modes;
    const char *tmpdir; /* the private $TMPDIR, resolved */
    pid_t supervisor;
    int proc_fd;    /* /proc */
    int own_fds_fd; /* /proc/self/fd of the supervisor */
    int queue_socket; /* between keeper and supervisor: see process/queues.h */

    struct ask *ask;       /* NULL without a channel */
    struct bounds *bounds; /* NULL without a limit */
    struct kept *kept;     /* NULL without a denyDelete rule */
    struct files *files;
    struct guard *guard;
    struct net *net;
    struct relay *relay;
    struct report *report;
    struct stats *stats; /* NULL without --stats */
    struct ipc *ipc;
    struct undo *undo; /* NULL unless the run is undoable */
    struct waiters *waiters;
    struct masks *masks; /* NULL if there are none */
    struct masked_file *masked_files;
    struct tracer *tracer; /* NULL unless the ptrace backend is in use */

    atomic_bool fds_are_shared; /* some process was cloned with its parent's descriptor table */
    atomic_bool failed;
    atomic_bool ending; /* no further call is handled */
    atomic_uint calls_in_progress;
};

/* Says why on standard error and ends the whole tree with RUN_STATUS_FAILED. Returns at once. */
__attribute__((format(printf, 2, 3))) void run_fail(struct run *run, const char *format, ...);

/* Starts a detached thread of the supervisor, with a small stack and every signal blocked. */
int run_start_thread(void *(*body)(void *), void *argument);

/* Ties the calling thread to the core that it is on, or frees it. Starting a thread frees it. */
void run_stay_on_core(bool stays);
