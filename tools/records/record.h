/* One record of an audit log, as docs/audit-log.md describes it, and how a line becomes one. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/builtin/rules.h"

#include <sys/stat.h>

enum {
    RECORD_FORMAT = 1, /* the newest that this release reads */
};

typedef ARRAY(const char *) record_words;

enum record_op {
    RECORD_UNKNOWN, /* from a later release; `op_name` has it */
    RECORD_START,
    RECORD_EXIT,
    RECORD_WRITE,
    RECORD_MKDIR,
    RECORD_DELETE,
    RECORD_RENAME,
    RECORD_LINK,
    RECORD_SYMLINK,
    RECORD_MKNOD,
    RECORD_ATTRIB,
    RECORD_READ,
    RECORD_RESOLVE,
    RECORD_CONNECT,
    RECORD_BIND,
    RECORD_SIGNAL,
    RECORD_CALL,
    RECORD_REQUEST,

    /* These have no verdict. */
    RECORD_TRANSFER,
    RECORD_EXEC,
    RECORD_FORK,
    RECORD_CONTENT,
    RECORD_RULES,
};

/*
 * A field that the line lacks is zero, except that `exe`, `rule` and `source` are then "", and
 * `size` is -1. Strings hold the original bytes, which need not be UTF-8. An operation on a file
 * always has a `path`, a rename or link a `to`, a resolve a `host`, a request a `method`, and a
 * start a `cwd`.
 */
struct record {
    enum record_op op;
    const char *op_name;
    const char *time;
    const char *exe;
    const char *path, *to, *type;
    const char *host, *address, *call, *goal;
    const char *verdict, *rule, *source, *detail, *subject, *hidden;
    const char *method, *url_path, *server_name;
    const char *mode, *points_to, *sha256;
    int64_t seq, size, sent, received;
    int pid, ppid, port, target;
    int error; /* a positive errno */
    bool allow;
    bool created, replaces, exchange, to_folder, same, unlinked, flagged, routine, private;
    bool new, argv_cut;

    int format, status;
    const char *cwd, *home, *tmpdir, *reads;
    const char *policy; /* of a `start` or `rules` record: a JSON object, as it was written */
    bool profile, scratch;
    record_words argv, records;
};

/* Frees what record_parse keeps from one line to the next. */
void record_free(struct record *record);

/*
 * Fills a record, zeroed or used before, from a terminated line, which is overwritten and must
 * outlive it. Returns -ENODATA if the line is only the beginning of a record, -EPROTONOSUPPORT for
 * the start of a newer format, or -EINVAL; and then adds the cause to `why`.
 */
int record_parse(char *line, struct record *record, struct buffer *why);

/* Whether the call would change a file. */
bool record_is_change(const struct record *record);

/* What `path` was before the call, as S_IF*, or 0 if nothing. Any special file gives S_IFIFO. */
mode_t record_type(const struct record *record);

/* The permission bits in `mode`, or 0 if there is none. */
mode_t record_mode(const struct record *record);

/* Whether the call was allowed and did not fail. A connection that was under way counts. */
bool record_succeeded(const struct record *record);

/* Whether this is a connect to port 0, which resolvers make to sort addresses. It sends nothing. */
bool record_is_probe(const struct record *record);

/* Whether the deciding rule is one of stile's own. Some of those are paths, and have no id. */
bool record_is_built_in(const struct record *record);

/* The id of the deciding rule, or BUILTIN_NONE. */
enum builtin record_rule_id(const struct record *record);

/* Whether the log that this `start` opens is known to hold the reads that were refused. */
bool record_watches_reads(const struct record *start);

/* Whether a `start` says that its run logged records of an optional kind, such as "exec". */
bool record_promises(const struct record *start, const char *kind);

/* The run's $TMPDIR, if this record tells it; else NULL. */
const char *record_tmpdir(const struct record *record);

/* Microseconds since 1970, or -1 if the record has no time as stile writes it. */
int64_t record_time(const struct record *record);

/* Reads an `address`, which may be NULL, into the form that a policy takes. */
bool record_parse_address(const char *text, struct in6_addr *address);

/* Whether a path is as a policy needs it: absolute, with no empty, "." or ".." component. */
bool record_path_is_resolved(const char *path);
