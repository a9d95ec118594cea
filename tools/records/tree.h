/* The two trees behind an effect: what is known of the time before the run, and of the present. */
#pragma once

#include "policy/base/map.h"
#include "tools/records/effect.h"

struct touch {
    const char *program; /* NULL for none */
    int64_t time;
};

/* A name that was there before the run, and what has become of its file. */
struct place {
    struct map children; /* of struct place */
    struct place *parent;
    struct place *earlier; /* in the list of all places */
    const char *name;
    struct touch touch;
    bool is_folder;
    bool is_written;
    bool has_attributes;
    bool is_gone;
    bool is_swept; /* gone with the private folder, and so with whatever it held */
    bool is_replaced;
};

/* A name that is there now. */
struct node {
    struct map children;  /* of pointers to nodes */
    struct place *origin; /* NULL if the name is new */
    struct place *file;   /* the origin, or for a new hard link its source's */
    struct node *next;    /* among those that are being freed */
    struct touch touch;   /* by the program that made or moved it */
    mode_t type;          /* S_IF*, or 0 if the log does not tell */
    bool is_flagged;
    bool was_free;
};

struct effect {
    struct place before;
    struct node *now;
    struct place *latest;
    struct map programs; /* of their names in the store */
    struct arena arena;
    const char *tmpdir;
};

/* Takes the private folder out of the present tree, as the end of a run does. */
void effect_sweep(struct effect *effect);
