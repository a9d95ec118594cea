/*
 * An inventory lists what is now in the journal's slots, and in the new folders found there. The
 * tree is read through descriptors, one name at a time, and no symlink is ever followed.
 */
#pragma once

#include "supervisor/undo/journal.h"

struct item {
    struct item *parent; /* NULL for the root, and for the store */
    const char *name;
    struct stat status;
    struct undo_node *node;         /* NULL if it is not older than the run */
    struct undo_slot *slot;         /* NULL in a new folder, and in the store */
    const struct end_entry *at_end; /* what the run left in this place */
    uint32_t number;                /* in the end state that is being written */
    bool is_opened;                 /* its mode has been widened to let us in */
    bool is_removed;
};

struct inventory {
    struct journal *journal;
    const struct end_state *end_state; /* or NULL */
    int root;                          /* borrowed */
    struct item store_item;
    ARRAY(struct item *) items; /* each after its parent */
    const struct item *current; /* the folder that `current_fd` is open on */
    int current_fd;
    const struct item *failed_at;    /* where something failed */
    ARRAY(struct undo_node *) spent; /* restored, with their copies still in the store */
    struct arena arena;
};

#define INVENTORY_NONE ((struct inventory){.root = -1, .current_fd = -1})

/* `root` stands for "/". A journal serves one inventory at a time. */
int inventory_take(struct inventory *inventory, struct journal *journal,
                   const struct end_state *end_state, int root);

/* Also restores the modes of the folders that inventory_open_up widened. */
void inventory_free(struct inventory *inventory);

/* Adds an item for a name that has just been made. */
int inventory_add(struct inventory *inventory, struct item *parent, const char *name,
                  struct item **item);

/* Returns a descriptor on a folder. The inventory owns it, and its next call may close it. */
int inventory_enter(struct inventory *inventory, const struct item *folder);

/* An O_PATH descriptor on an item, for the caller to close: -ESTALE if it has been replaced. */
int inventory_pin(struct inventory *inventory, const struct item *item);

/* When an item was created, or 0 if its file system does not say. */
uint64_t inventory_birth(struct inventory *inventory, const struct item *item);

/* Adds permissions to a folder that the run made or altered, where we lack them. */
int inventory_open_up(struct inventory *inventory, struct item *folder, mode_t permissions);

/* Whether an item is where it was before the run. */
bool inventory_is_in_place(const struct item *item);

/* Whether it is the link in the store that keeps a deleted file. */
bool inventory_is_in_store(const struct inventory *inventory, const struct item *item);

/* An item's present path, or its former one if it is in the store. The caller frees it. */
char *inventory_path(const struct inventory *inventory, const struct item *item);
