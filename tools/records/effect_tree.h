/* An effect is two trees of the paths that the log mentions: before the run, and now. */
#pragma once

#include "policy/base/map.h"
#include "tools/records/effect.h"

/* Who changed something, and when. */
struct effect_touch {
    const char *program; /* NULL for none */
    int64_t time;
    uint32_t command;
};

/* A name that was there before the run, and what has become of its file. */
struct old_entry {
    struct map children; /* of struct old_entry */
    struct old_entry *parent;
    struct old_entry *earlier; /* in the list of all old entries */
    const char *name;
    struct effect_touch touch;
    bool is_folder;
    bool is_written;
    bool has_attributes;
    bool is_gone;
    bool went_with_tmpdir; /* so all that it held is gone too */
    bool is_replaced;
};

/* A name that is there now. */
struct effect_node {
    struct map children;        /* of pointers to nodes */
    struct old_entry *origin;   /* NULL if the name is new */
    struct old_entry *file;     /* the origin, or for a new hard link its source's */
    struct effect_node *next;   /* in the list of nodes that are being freed */
    struct effect_touch touch;  /* by the program that made or moved it */
    struct effect_facts *facts; /* or NULL; the node owns them and their strings */
    mode_t type;                /* S_IF*, or 0 if the log does not tell */
    bool is_flagged;
    bool was_free; /* see effect_was_free */
};

struct effect {
    struct old_entry before;
    struct effect_node *now;
    struct old_entry *latest;
    struct map programs; /* each name to its copy in the arena */
    struct arena arena;
    const char *tmpdir;
};

/* Takes $TMPDIR out of the present tree, as the end of a run does. */
void effect_remove_tmpdir(struct effect *effect);
