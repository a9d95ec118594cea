/*
 * The undo store, `undo` in stile's state folder. It has a shelf for each working directory, which
 * one run or command holds at a time. A shelf has the last run, and perhaps one that is under way.
 */
#pragma once

#include "policy/base/scope.h"

#include <stdbool.h>

#define UNDO_FOLDER_LAST "last"
#define UNDO_FOLDER_NEW "new"

enum {
    UNDO_FOLDER_MAX_COUNT = 20,
    UNDO_FOLDER_MAX_DAYS = 30,
};

struct undo_folder {
    int fd;       /* locked */
    char *path;   /* NULL while there is none */
    char *marker; /* an empty file, outside the store, that says the last run has been undone */
};

#define UNDO_FOLDER_NONE ((struct undo_folder){.fd = -1})

/*
 * Locks the shelf for `cwd`, waiting briefly for a holder that is ending, and makes a run that was
 * killed there the last one. -EBUSY if it stays held; -ENOENT if there is none and not `makes`.
 */
int undo_folder_take(struct undo_folder *folder, const char *state, const char *cwd, bool makes);

/* Also removes the shelf and the store if they are empty, so that other runs need not hide them. */
void undo_folder_release(struct undo_folder *folder);

/* Opens the folder of UNDO_FOLDER_LAST or UNDO_FOLDER_NEW, the second after making it. */
int undo_folder_open(const struct undo_folder *folder, const char *run);

int undo_folder_promote(const struct undo_folder *folder);
int undo_folder_discard(const struct undo_folder *folder, const char *run);

bool undo_folder_was_undone(const struct undo_folder *folder);
void undo_folder_set_undone(const struct undo_folder *folder, bool is_undone);

/* Discards the other shelves that are too old or too many, unless held or half undone. */
void undo_folder_prune(const struct undo_folder *folder);

/* Whether an undo of the shelf's last run has begun and not ended. */
bool undo_folder_is_half_undone(int folder);
