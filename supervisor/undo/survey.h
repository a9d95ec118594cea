/*
 * What now lies in the journal's slots, and in the new folders found there. It is read from the
 * tree by descriptors, one name at a time, and no symlink is ever followed.
 */
#pragma once

#include "supervisor/undo/journal.h"

struct item {
    struct item *parent; /* NULL for the root, and for the store */
    const char *name;
    struct stat status;
    struct node *node;           /* NULL if it is not older than the run */
    struct slot *slot;           /* NULL in a new folder, and in the store */
    const struct sealed *sealed; /* what the run left in this place */
    uint32_t number;             /* in the seal that is being written */
    bool is_opened;              /* its mode has been widened to let us in */
    bool is_removed;
};

struct survey {
    struct journal *journal;
    const struct end_state *end_state; /* or NULL */
    int root;                          /* borrowed */
    struct item store_item;
    ARRAY(struct item *) items; /* each after its parent */
    const struct item *current; /* the folder that `current_fd` is open on */
    int current_fd;
    const struct item *culprit; /* where something failed */
    ARRAY(struct node *) spent; /* restored, with their copies still in the store */
    struct arena store;
};

#define SURVEY_NONE ((struct survey){.root = -1, .current_fd = -1})
#define AUTO_SURVEY CLEANUP(survey_free)

/* `root` stands for "/". A journal serves one survey at a time. */
int survey_take(struct survey *survey, struct journal *journal, const struct end_state *end_state,
                int root);

/* Also closes the folders that it had to open up. */
void survey_free(struct survey *survey);

/* Adds an item for a name that has just been made. */
int survey_add(struct survey *survey, struct item *parent, const char *name, struct item **item);

/* A descriptor on a folder, which is the survey's and good until its next call. */
int survey_enter(struct survey *survey, const struct item *folder);

/* An O_PATH descriptor on an item, for the caller to close: -ESTALE if it has been replaced. */
int survey_pin(struct survey *survey, const struct item *item);

/* Adds permissions to a folder that the run made or altered, where we lack them. */
int survey_open_up(struct survey *survey, struct item *folder, mode_t permissions);

/* Whether an item is where it was before the run. */
bool item_is_home(const struct item *item);

/* Whether it is the link in the store that keeps a deleted file. */
bool item_is_kept(const struct survey *survey, const struct item *item);

/* An item's present path, or the former one if it is kept, for the caller to free. */
char *item_path(const struct survey *survey, const struct item *item);
