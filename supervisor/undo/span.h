/*
 * The runs from one number to the last, perhaps limited to chosen paths, as one past run. Their
 * journals and end states are merged, so that the checks and the undo see the net change alone, and
 * no file passes through the states in between.
 */
#pragma once

#include "supervisor/undo/folder.h"
#include "supervisor/undo/restore.h"

struct run_span {
    struct undo_folder *undo_folder;
    uint32_t first;
    struct undo_paths chosen; /* absolute; none stands for all. The paths are borrowed */
    int folder;
    struct past_run past;
    struct buffer end_state; /* of a merge, until it is stored */
};

#define RUN_SPAN_NONE ((struct run_span){.folder = -1, .past = PAST_RUN_NONE})

/*
 * Opens the span that the first three fields describe, and takes an inventory below `root`. Prints
 * why if it fails. -ECANCELED if the chosen paths cannot be separated from the others.
 */
int run_span_open(struct run_span *span, int root);

/*
 * If an undo was cut short, sets `first` and `chosen` to what it had been given, and returns true.
 */
bool run_span_find_unfinished(struct run_span *span, struct arena *arena);

/* As past_run_undo. Afterwards the history holds nothing of what was taken back. */
int run_span_undo(struct run_span *span, bool forces);

/* Keeps the changes and discards what was saved. For chosen paths, only gives up an undo. */
int run_span_forget(struct run_span *span);

void run_span_free(struct run_span *span);
