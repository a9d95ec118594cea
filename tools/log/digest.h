/* All that `stile log` tells of one run, gathered record by record. */
#pragma once

#include "policy/base/map.h"
#include "tools/records/effect.h"

enum {
    DIGEST_BINS = 128, /* of the timeline, whose bins widen as the run goes on */
};

enum note_kind {
    NOTE_REACHED,
    NOTE_UNREACHED, /* allowed, but the connection failed at once */
    NOTE_RESOLVED,  /* and never connected to */
    NOTE_BOUND,
    NOTE_REFUSED,
    NOTE_ROUTINE,
    NOTE_KINDS,
};

/* Calls of one program that differ only in their time. */
struct note {
    enum note_kind kind;
    const char *program;
    const char *op;
    const char *target;
    const char *rule; /* with its source and any detail, for a refusal */
    int64_t time;     /* of the first */
    size_t count;
};

enum lane {
    LANE_FILES,
    LANE_NETWORK,
    LANE_REFUSED,
    LANES,
};

struct digest {
    const char *command; /* as a shell would take it, and printable */
    const char *cwd;
    const char *home; /* or NULL */
    const char *began_text;
    int64_t began, ended;
    int status;
    bool has_exit;
    bool watches_reads;
    bool only_refusals; /* the lists of files and events leave out all else */
    size_t unknown_calls;

    size_t bins[DIGEST_BINS][LANES];
    int64_t bin_width; /* in microseconds */

    struct effect_list files; /* once finished */
    ARRAY(struct note) notes; /* once finished: by program, kind and target */

    struct effect *effect; /* NULL with `only_refusals` */
    struct map seen;       /* of notes */
    struct map hosts;      /* that were connected to */
    struct buffer key;
    struct arena arena;
};

void digest_start(struct digest *digest, const struct record *start, bool only_refusals);
void digest_free(struct digest *digest);
void digest_add(struct digest *digest, const struct record *record);
void digest_finish(struct digest *digest);

extern const char *const digest_note_names[NOTE_KINDS];

/* The part of a path to show, and in `*prefix` what stands for the rest: "~/" or nothing. */
const char *digest_shorten(const struct digest *digest, const char *path, const char **prefix);
