/* What one run did, as `stile log` shows it. It is gathered record by record. */
#pragma once

#include "policy/base/map.h"
#include "tools/records/effect.h"
#include "tools/records/processes.h"

enum {
    ACTIVITY_BINS = 128, /* of the timeline, whose bins widen as the run goes on */
};

enum activity_kind {
    ACTIVITY_REACHED,
    ACTIVITY_UNREACHED, /* allowed, but the connection failed at once */
    ACTIVITY_RESOLVED,  /* and never connected to */
    ACTIVITY_BOUND,
    ACTIVITY_REWROTE, /* a new file that is listed under another command */
    ACTIVITY_REQUEST,
    ACTIVITY_READ,   /* allowed, and chosen with --audit-reads */
    ACTIVITY_SETUID, /* or setgid, even if the file did not last */
    ACTIVITY_REFUSED,
    ACTIVITY_ROUTINE,
    ACTIVITY_KINDS,
};

/* Anything but a change or an exec, with all its repeats by the same command and program. */
struct activity_event {
    enum activity_kind kind;
    const char *program;
    const char *op;
    const char *target;
    const char *rule; /* with its source and any detail, for a refusal */
    int64_t time;     /* of the first */
    size_t count;
    const char *server_name; /* that TLS gave, if it is not the host's; else "" */
    int64_t sent, received;
    uint32_t command; /* or 0 */
    mode_t mode;      /* of ACTIVITY_SETUID */
    bool has_bytes;
};

enum timeline_lane {
    LANE_FILES,
    LANE_NETWORK,
    LANE_REFUSED,
    LANES,
};

struct activity {
    const char *command; /* as a shell would take it, and printable */
    const char *cwd;
    const char *home;       /* or NULL */
    const char *tmpdir;     /* or NULL */
    const char *unrecorded; /* what this log cannot show, as a sentence; or NULL */
    const char *began_text;
    int64_t began, ended;
    int status;
    bool has_exit;
    bool has_gap; /* in the numbers of its records, or one follows the end */
    int64_t last_seq;
    bool has_made_files; /* whether or not they lasted */
    bool is_scratch;
    bool is_difference; /* what an older log has too was taken out */
    bool watches_reads;
    bool only_refusals;       /* leave out files and allowed calls */
    bool is_by_program;       /* leave out commands and bytes, so that each program has one event */
    bool has_unknown_program; /* in an `exec` */
    size_t unknown_calls;

    size_t bins[ACTIVITY_BINS][LANES];
    int64_t bin_width; /* in microseconds */

    struct process_tree processes;
    struct effect_list files;            /* once finished */
    ARRAY(struct activity_event) events; /* once finished: by program, kind and target */

    struct effect *effect;
    struct map setuid;    /* the set of paths that have such an event */
    struct map event_map; /* the events so far; see count_event */
    struct map hosts;     /* the set of names that were connected to */
    struct buffer key;
    struct arena arena;
};

void activity_start(struct activity *activity, const struct record *start, bool only_refusals);
void activity_free(struct activity *activity);
void activity_add(struct activity *activity, const struct record *record);
void activity_finish(struct activity *activity);

/* The last step before a view: applies `only_refusals`, and marks the commands to show. */
void activity_select(struct activity *activity);

bool activity_is_refusal(enum activity_kind kind);

/*
 * A command chooses its first word. Whether that word would make a reader think of another program.
 */
bool activity_is_misnamed(const struct activity *activity, const struct logged_command *command);

/* The length of the cache, or of git's objects, that a change can be folded into; or 0. */
size_t activity_cache_length(const struct activity *activity, const struct effect_change *change);

extern const char *const activity_kind_names[ACTIVITY_KINDS];

/* Shortens a path relative to the cwd or home. `*prefix` goes before it: "~/", "./" or "". */
const char *activity_shorten(const struct activity *activity, const char *path,
                             const char **prefix);
