/* Where verdicts go: the audit log, and the closing summary of refusals and flagged files. */
#pragma once

#include "supervisor/core/call.h"

enum op {
    OP_WRITE,
    OP_MKDIR,
    OP_DELETE,
    OP_RENAME,
    OP_LINK,
    OP_SYMLINK,
    OP_MKNOD,
    OP_ATTRIB,
    OP_READ,
    OP_RESOLVE,
    OP_CONNECT,
    OP_BIND,
    OP_SIGNAL,
    OP_CALL,    /* a system call that no run may make */
    OP_REQUEST, /* an HTTP request that the relay saw */

    /* These have no verdict, and go only to the log. */
    OP_TRANSFER, /* the end of a relayed connection */
    OP_EXEC,
    OP_FORK,
    OP_CONTENT, /* a file as the run left it */
};

/* Of OP_EXEC and OP_FORK. */
struct event_process {
    pid_t parent;
    bool is_new; /* an exec that is the first record of its process */
    char *const *argv;
    bool is_argv_cut;
    const char *cwd;
};

/* The state of the files before a call, from which a reader of the log can follow the tree. */
struct event_facts {
    mode_t type; /* of `path`; 0 if there was nothing */
    bool is_unlinked;
    bool replaces;  /* `to` was there */
    bool is_same;   /* and was the same file, so that a rename does nothing */
    bool exchanges; /* RENAME_EXCHANGE */
    bool to_is_folder;
    const struct rule *hidden_by; /* the read deny on the target of a refused change */
};

/* One verdict. A field that does not apply is zero. No pointer is kept once it is reported. */
struct event {
    enum op op;
    struct verdict verdict;
    const char *path;
    const char *to;
    const char *host;
    const char *address;
    int port;
    pid_t target;        /* of OP_SIGNAL */
    const char *goal;    /* of a refused mkdir: an argument of the caller's below that folder */
    const char *call;    /* of OP_CALL */
    const char *subject; /* what to pass to the flag that would allow it, if not the target */
    const char *detail;  /* why, where the rule alone does not say: the config key, for one */
    bool created;        /* a write that makes the file */
    bool flagged;        /* a protected name that was allowed in a new tree */
    bool routine;        /* a refusal that programs expect; it goes only to the log */
    bool is_probe;       /* a refusal that is only worth telling if the command fails */
    bool is_private;     /* a refused call that would have made its path as mkstemp or mkdtemp do */
    int error;           /* the negative errno of an allowed call that then failed */
    struct event_facts facts;
    bool has_mode;
    mode_t mode;             /* that the call asks for */
    const char *points_to;   /* of OP_SYMLINK */
    const char *method;      /* of OP_REQUEST */
    const char *url_path;    /* of OP_REQUEST, without the query */
    const char *server_name; /* of OP_TRANSFER, if TLS was seen */
    int64_t sent;            /* of OP_TRANSFER: bytes to the server */
    int64_t received;
    int64_t size;       /* of OP_CONTENT; negative if it is not known */
    const char *sha256; /* of OP_CONTENT, in hex */
    struct event_process process;
};

/* Who made a call, for an event that is judged after the call has returned. */
struct actor {
    pid_t pid;
    const char *exe;
};

/* The caller, or zero if there is no log or listener to tell. `exe` lasts as long as the call. */
struct actor report_actor(struct call *call);

/* Opens the audit log, if one is wanted. Says why if it cannot. */
int report_new(const struct session *session, char *const *argv, struct report **report);
void report_free(struct report *report);

/* A listener is called for each refusal that is not routine. Set it before any call is handled. */
typedef void report_listener(struct session *, const struct actor *, const struct event *);
void report_set_listener(struct report *report, report_listener *listener);

/* Records an event. If the log cannot take it, the run is ended and this returns -EACCES. */
int report_event(struct call *call, const struct event *event);
int report_event_by(struct session *session, const struct actor *actor, const struct event *event);

/* The same for an OP_EXEC, to which this adds the caller's parent and whether it is new. */
int report_exec(struct call *call, const struct event *event);

/* Has the log hide a masked value. Call it before the supervisor starts. */
void report_hide(struct report *report, const char *value, size_t length);

/* Whether the file that `pin` holds is hidden under another name. */
typedef bool alias_test(struct session *session, int pin, const char *path);

/* Writes the `content` records. Call it after the last change, and before any is taken back. */
void report_contents(struct session *session, alias_test *is_alias);

/*
 * Records an allowed change before it is made. On success the log stays locked: make the change
 * without blocking or reporting anything else, then pass its result to report_outcome. The event
 * must last until then.
 */
int report_intent(struct call *call, const struct event *event);
void report_outcome(struct call *call, int result);

/* The audit log's resolved path, or NULL if there is no log or it is not a file. */
const char *report_log_path(const struct report *report);

/* Whether `file` is the audit log, under whatever name. */
bool report_is_log(const struct report *report, const struct stat *file);

/* Refuses a log whose name an earlier run could have aimed elsewhere. Says why. */
int report_check_log(const struct report *report, const struct policy *policy);

/* Writes the `start` record. Says why if it cannot. */
int report_start(struct session *session, const struct command_options *command);

/*
 * In a named session, each command has its own summary, for the processes below its leader. At its
 * end that is added to `out`, with what belongs to no running command. `out` is NULL under -q.
 */
void report_begin_job(struct session *session, pid_t leader, char *const *argv, bool has_result);
void report_job_status(struct session *session, pid_t leader, int status);
void report_end_job(struct session *session, pid_t leader, struct buffer *out);

/* Before report_end_job: adds the command's refusals, and the digest of the log so far. */
struct outcome;
void report_job_outcome(struct session *session, pid_t leader, struct outcome *outcome);

/* Prints the summary and writes the `exit` record. Returns the status that the run ends with. */
int report_finish(struct session *session, int status);
