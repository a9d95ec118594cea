/* The host: what the kernel, and any filter around stile, let it do. Found by trying. */
#pragma once

#include "supervisor/core/options.h"

enum {
    /* landlock_create_ruleset with these flags fails with EBUSY in a run, and only there. */
    FILTER_PROBE_FLAGS = 0x7374696c,
};

struct host {
    int landlock_abi;      /* the newest version whose rights all work, which is the one to use */
    int landlock_reported; /* the version that the kernel claims */
    bool killable_wait;    /* a received call waits through signals; the notify backend needs it */
    bool can_take_fds;     /* pidfd_getfd works; Docker's default profile refuses it */
    bool thread_pidfds;
    bool sync_wake_up;
    bool restart_before_receive;
    int proc_fd; /* /proc; host_probe does not open it */
};

#define KERNEL_RELEASE(major, minor) ((unsigned)(major)*1000 + (unsigned)(minor))

/* Reads a release such as "6.1" or "6.8.0-45-generic". -EINVAL if the text is not one. */
int host_parse_release(const char *text, unsigned *release);

/*
 * Finds what the host has, less what came after `assumed_kernel` if that is not 0. Says why, and
 * fails, if something is missing that a run cannot be safe without. Changes nothing in the process.
 */
int host_probe(unsigned assumed_kernel, struct host *host);

/* Whether another program has this process's one seccomp listener. Starts a child to find out. */
bool host_listener_is_taken(void);
