/* What differs between a journal and an inventory, path by path. */
#pragma once

#include "supervisor/undo/inventory.h"

/* It was made if it has no `before`, and deleted if it has no `after`. */
struct difference {
    char *path;
    char *moved_from; /* or NULL */
    const struct undo_node *before;
    const struct item *after;
    bool has_new_contents;
    bool has_new_xattrs;
};

struct differences {
    ARRAY(struct difference) list; /* in the order of their paths */
};

#define AUTO_DIFFERENCES CLEANUP(differences_free)

void differences_find(struct differences *found, struct inventory *inventory);
void differences_free(struct differences *found);

/* Open a regular file's contents as they were, and as they are. */
int difference_open_before(struct inventory *inventory, const struct difference *difference);
int difference_open_item(struct inventory *inventory, const struct item *item);
