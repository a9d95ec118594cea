/*
 * The net effect of one run on the file tree, from its records alone. A file that the run
 * makes and deletes is forgotten at once, so memory does not grow with the length of the log.
 */
#pragma once

#include "tools/records/record.h"

struct effect;

enum effect_kind {
    EFFECT_MADE,
    EFFECT_CHANGED, /* opened for writing, or replaced by a new file */
    EFFECT_MOVED,   /* with its contents, unless they are listed themselves */
    EFFECT_DELETED, /* likewise */
};

/* What the log tells of a file as the run left it. */
struct effect_facts {
    const char *points_to; /* or NULL */
    const char *sha256;    /* or NULL */
    int64_t size;
    mode_t mode;
    uint32_t rewriter; /* the last command to write a new file that another put there; or 0 */
    bool has_size, has_mode;
};

struct effect_change {
    const char *path;    /* after the run; for what was deleted, before it */
    const char *from;    /* where what was moved lay before the run */
    const char *program; /* that made or moved it, or else was the last to touch it */
    int64_t time;        /* of the last call on it, as record_time gives it */
    struct effect_facts facts;
    uint32_t command; /* of that program, as given to effect_apply_by */
    enum effect_kind kind;
    bool is_folder;
    bool is_written;     /* its contents may differ */
    bool has_attributes; /* its mode, owner, times or other attributes may differ */
    bool replaces;       /* it was moved to where something else was */
    bool is_flagged;
};

/* A zeroed list is empty. A folder comes right before its contents. */
struct effect_list {
    ARRAY(struct effect_change) changes;
    struct arena arena;
};

struct effect *effect_new(void);
void effect_free(struct effect *effect);

/* Call it for each record of the run, from its `start` on. */
void effect_apply(struct effect *effect, const struct record *record);

/* The same, for a caller that numbers the run's commands. */
void effect_apply_by(struct effect *effect, const struct record *record, uint32_t command);

/* Whether the run made or wrote the file that is now at a path. */
bool effect_is_written(const struct effect *effect, const char *path);

/* Whether the run made what is now at the first `length` bytes of a path. */
bool effect_is_new(const struct effect *effect, const char *path, size_t length);

/* Whether a name was free until the run put something there. */
bool effect_was_free(const struct effect *effect, const char *path);

/* What is now at a path, as record_type gives it, or 0 if no record has told. */
mode_t effect_type(const struct effect *effect, const char *path);

/* Lists the changes, once the run is over. The list does not depend on the effect. */
void effect_finish(struct effect *effect, struct effect_list *list);
void effect_list_free(struct effect_list *list);

const char *effect_kind_name(enum effect_kind kind);
