/*
 * The session: the policy, and the state that the supervisor builds up while it enforces that.
 * Each part belongs to one folder, which alone looks inside it and brings its own lock.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"
#include "supervisor/core/host.h"

#include <stdatomic.h>
#include <sys/types.h>

struct session {
    const struct host *host;
    const struct session_options *options;
    const struct policy *policy;
    bool supervised_reads; /* else Landlock judges them */
    bool reports_reads;    /* read-only opens are trapped, whoever judges them */
    bool is_dry_run;       /* calls are only judged, and nothing may be changed */
    const char *tmpdir;    /* the private $TMPDIR, resolved */
    char id[17];           /* STILE_RUN */
    pid_t supervisor;
    pid_t starter;            /* in a named session: see launch/starter.h. Else 0 */
    int own_fds_fd;           /* /proc/self/fd of the supervisor */
    int queue_socket;         /* between keeper and supervisor: see process/queues.h */
    int ledger_socket;        /* likewise: see fs/ledger.h */
    const char *state_folder; /* or NULL */

    struct live_policy *live_policy; /* NULL if `policy` is never replaced: see live_policy.h */
    struct policy *audited_reads;    /* or NULL: see fs/audited_reads.h */
    struct live_hosts *hosts;        /* NULL without a control channel */
    struct deny_delete *deny_delete; /* NULL without a denyDelete rule */
    struct checkouts *checkouts;     /* NULL in a dry run */
    struct files *files;
    struct guard *guard;
    struct ipc *ipc;
    struct masks *masks; /* NULL if there are none */
    struct masked_file *masked_files;
    struct net *net;
    struct refusals *refusals; /* NULL in a dry run */
    struct relay *relay;
    struct report *report;
    struct stats *stats; /* NULL without --stats */
    struct undo *undo;   /* NULL unless the run is undoable */
    struct waiters *waiters;
    void (*before_call)(struct session *session); /* or NULL; called with no lock held */

    atomic_bool failed;
    atomic_bool ending; /* no further call is handled */
    atomic_uint calls_in_progress;

    pthread_mutex_t caps_lock;
    struct buffer caps_met; /* lines for the closing summary */
};

/* Says why on standard error and ends the whole tree with RUN_STATUS_FAILED. Returns at once. */
PRINTF_LIKE(2, 3) void session_fail(struct session *session, const char *format, ...);

/* Has the summary say that the run met one of stile's own caps, of `most` of `what`. */
void session_note_cap(struct session *session, size_t most, const char *what);

/* Starts a detached thread, with a small stack and every signal blocked. */
int thread_start(void *(*body)(void *), void *argument);

/* Ties the calling thread to the core that it is on, or frees it. Starting a thread frees it. */
void thread_stay_on_core(bool stays);
