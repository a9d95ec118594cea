/* What the user asked for, apart from the policy; and the statuses that stile itself exits with. */
#pragma once

#include "policy/base/limit.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RUN_STATUS_FAILED = 125,
    RUN_STATUS_NOT_EXECUTABLE = 126,
    RUN_STATUS_NOT_FOUND = 127,
    RUN_STATUS_SIGNALLED = 128, /* plus the signal that ended the command */
    RUN_MAX_CHANNELS = 2,
    RUN_MAX_LABEL = 64, /* bytes */
};

enum run_backend {
    RUN_BACKEND_AUTO, /* notify, or ptrace if the listener is taken or too old */
    RUN_BACKEND_NOTIFY,
    RUN_BACKEND_PTRACE,
};

/* Whether reads that Landlock refuses are reported. A flag wins over filesystem.reportReads. */
enum report_reads {
    REPORT_READS_AUTO, /* only with an audit log */
    REPORT_READS_ON,
    REPORT_READS_OFF,
};

/* A control descriptor, whose lines can replace the domain lists. The command does not get it. */
struct run_channel {
    int fd;
    bool answers; /* it is a socket, over which questions are asked */
    bool hears_refusals;
};

struct inventory;
struct policy;

struct session_options {
    const char *name;                  /* NULL in a plain run */
    const struct session_setup *setup; /* of a named session, in its own processes */
    const char *audit_path;            /* or NULL */
    const char *stats_path;            /* or NULL */
    struct result *result;             /* or NULL: see report/result.h */
    const char *join_folder; /* of sessions: none is started, and its settings stay; or NULL */
    int owner;               /* the pid with which a new named session ends; or 0 */
    struct run_channel channels[RUN_MAX_CHANNELS];
    size_t channel_count;
    bool undoable;
    bool scratch;          /* with `undoable`: undo the run as it ends */
    const char *diff_path; /* with `scratch`: where `write_diff` puts its changes first; or NULL */
    int (*write_diff)(struct inventory *, const struct policy *, int fd);
    int64_t undo_limit; /* in bytes, or 0 for the default */
    char *state_folder; /* of an undoable run */
    bool quiet;
    bool advises_keys; /* advice names the keys of Claude Code's settings, and no flags */
    enum report_reads report_reads;
    enum run_backend backend;
    unsigned assumed_kernel; /* a KERNEL_RELEASE, or 0 to use all that the host has */
};

struct command_options {
    char **argv;
    char **shown_argv;   /* in a named session: what the history shows in place of that; or NULL */
    const int *kept_fds; /* the descriptors above 2 that the command inherits */
    size_t kept_fd_count;
    const char *label;    /* in a named session: its name on control descriptors; or NULL */
    bool ends_background; /* in a named session: its processes end with it */
    int terminal;         /* in a named session: the pty that it is to control; or 0 */
    struct limit limits[LIMIT_COUNT];
    bool is_measured;   /* its CPU time and memory are followed even without a limit on them */
    int64_t kill_after; /* microseconds from SIGTERM to SIGKILL, or 0 */
    int parent;         /* a pidfd of the process whose end also ends the run; or 0 */
    bool *status_is_commands; /* NULL, or shared memory: set if the command chose the status */
};

/* A plain run is a session of one command. */
struct run_options {
    struct session_options session;
    struct command_options command;
};
