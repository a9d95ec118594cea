/*
 * The undo store is `undo` in stile's state folder. It has an undo folder for each working
 * directory, which one run or undo locks at a time. That holds the history: a folder for each run,
 * named by its number. The numbers have no gaps, and a small file says where they start and end, so
 * that adding a run costs the same however many there are.
 */
#pragma once

#include "policy/base/buffer.h"

#define UNDO_FOLDER_NEW "new"       /* the run that is under way */
#define UNDO_FOLDER_MERGED "merged" /* several runs that are being undone as one */
#define UNDO_FOLDER_MAX_BYTES (UINT64_C(16) << 30)

enum {
    UNDO_FOLDER_MAX_RUNS = 20000,
    UNDO_FOLDER_MAX_COUNT = 20,
    UNDO_FOLDER_MAX_DAYS = 30,
};

struct undo_folder {
    int fd;
    int index;    /* the file with the numbers below */
    char *path;   /* NULL while there is none */
    char *marker; /* an empty file, outside the store, that says the last run has been undone */
    bool is_locked;

    uint32_t first, last; /* with no runs, `last` is below `first` */
    uint32_t closed;      /* the runs up to this one came before one that was undone or forgotten */
    uint64_t bytes;
};

#define UNDO_FOLDER_NONE ((struct undo_folder){.fd = -1, .index = -1, .first = 1})

enum undo_folder_use {
    UNDO_FOLDER_TO_ADD, /* makes it if it is missing */
    UNDO_FOLDER_TO_CHANGE,
    UNDO_FOLDER_TO_LIST, /* goes on without the lock if another holds it */
};

/*
 * Opens and locks the undo folder for `cwd`, waiting briefly for a holder that is ending. A run
 * that was killed there becomes the last run. -EBUSY if it stays locked, and -ENOENT if it is
 * missing.
 */
int undo_folder_take(struct undo_folder *folder, const char *state, const char *cwd,
                     enum undo_folder_use use);

/* When a run was last added to the history of `cwd`, or undone, in nanoseconds. 0 for never. */
int64_t undo_folder_last_change(const char *state, const char *cwd);

/* The folder can then only be read, and its runs may change meanwhile. */
void undo_folder_unlock(struct undo_folder *folder);

/* Also removes the folder and the store if empty, so that other runs need not hide them. */
void undo_folder_release(struct undo_folder *folder);

/* These return a descriptor on a run's folder. `name` is UNDO_FOLDER_NEW or UNDO_FOLDER_MERGED. */
int undo_folder_open_run(const struct undo_folder *folder, uint32_t number);
int undo_folder_open(const struct undo_folder *folder, const char *name);
int undo_folder_make(const struct undo_folder *folder, const char *name);
int undo_folder_discard(const struct undo_folder *folder, const char *name);

/* Gives the new run the next number. */
int undo_folder_promote(struct undo_folder *folder);

/* Discards a run and all later ones. */
int undo_folder_discard_from(struct undo_folder *folder, uint32_t number);

/* Discards the oldest runs if the history has met a cap, and then adds a line to `notes`. */
void undo_folder_keep_to_caps(struct undo_folder *folder, struct buffer *notes);

bool undo_folder_was_undone(const struct undo_folder *folder);
void undo_folder_set_undone(const struct undo_folder *folder, bool is_undone);

/* Discards other undo folders that are too old or too many, unless in use or half undone. */
void undo_folder_prune(const struct undo_folder *folder);

/* Whether an undo in this undo folder has begun and not ended. */
bool undo_folder_is_half_undone(const struct undo_folder *folder);
