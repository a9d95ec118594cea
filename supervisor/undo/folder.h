/*
 * The undo store is `undo` in stile's state folder. It has an undo folder for each working
 * directory, which one run or command locks at a time. That holds the last run, and perhaps one
 * under way.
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
 * Locks the undo folder for `cwd`, waiting briefly for a holder that is ending. A run that was
 * killed there becomes the last run. -EBUSY if it stays locked; -ENOENT if it is missing and not
 * `makes`.
 */
int undo_folder_take(struct undo_folder *folder, const char *state, const char *cwd, bool makes);

/* Also removes the folder and the store if empty, so that other runs need not hide them. */
void undo_folder_release(struct undo_folder *folder);

/* Opens the folder of a run: UNDO_FOLDER_LAST, or UNDO_FOLDER_NEW, which it first creates. */
int undo_folder_open(const struct undo_folder *folder, const char *run);

int undo_folder_promote(const struct undo_folder *folder);
int undo_folder_discard(const struct undo_folder *folder, const char *run);

bool undo_folder_was_undone(const struct undo_folder *folder);
void undo_folder_set_undone(const struct undo_folder *folder, bool is_undone);

/* Discards other undo folders that are too old or too many, unless locked or half undone. */
void undo_folder_prune(const struct undo_folder *folder);

/* Whether an undo in this undo folder has begun and not ended. */
bool undo_folder_is_half_undone(int folder);
