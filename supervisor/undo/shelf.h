/*
 * The undo store, `undo` in stile's state folder. It has a shelf for each working directory, which
 * one run or command holds at a time. A shelf has the last run, and perhaps one that is under way.
 */
#pragma once

#include "policy/base/scope.h"

#include <stdbool.h>

#define SHELF_LAST "last"
#define SHELF_NEW "new"

enum {
    SHELF_MAX_COUNT = 20,
    SHELF_MAX_DAYS = 30,
};

struct shelf {
    int fd;       /* locked */
    char *path;   /* NULL while there is none */
    char *marker; /* an empty file, outside the store, that says the last run has been undone */
};

#define SHELF_NONE ((struct shelf){.fd = -1})
#define AUTO_SHELF CLEANUP(shelf_release)

/*
 * Locks the shelf for `cwd`, waiting briefly for a holder that is ending, and makes a run that was
 * killed there the last one. -EBUSY if it stays held; -ENOENT if there is none and not `makes`.
 */
int shelf_take(struct shelf *shelf, const char *state, const char *cwd, bool makes);

/* Also removes the shelf and the store if they are empty, so that other runs need not hide them. */
void shelf_release(struct shelf *shelf);

/* Opens the folder of SHELF_LAST or SHELF_NEW, the second after making it. */
int shelf_open(const struct shelf *shelf, const char *session);

int shelf_promote(const struct shelf *shelf);
int shelf_discard(const struct shelf *shelf, const char *session);

bool shelf_was_undone(const struct shelf *shelf);
void shelf_set_undone(const struct shelf *shelf, bool is_undone);

/* Discards the other shelves that are too old or too many, unless held or half undone. */
void shelf_prune(const struct shelf *shelf);

/* Whether an undo of the shelf's last run has begun and not ended. */
bool shelf_is_half_undone(int shelf);
