/*
 * Merges runs, oldest first, into what one run would have saved had it done the work of all.
 *
 * A run's journal tells what it found at each name, and the merge knows what the runs before it
 * left there. That says which of its "old" files are older than all the runs, and which were made
 * by one of them. Where the two disagree, something was edited between the runs.
 */
#pragma once

#include "supervisor/undo/chosen.h"

struct merged_file {
    bool is_old;
    struct undo_node saved;  /* of an old file: what to return to */
    struct end_entry at_end; /* how the last run that touched it left it */
    uint32_t made_by;        /* the number of the run, if one made it */
    uint64_t remade_at;      /* when the last undo that recreated it ended */
    bool is_present;         /* that run found it at its end */
    bool is_in_store;        /* and only there */

    struct undo_node *node; /* in the merged journal */
    bool is_listed;         /* in the merged end state */
    struct merged_name *names;
};

/* A name in a folder. */
struct merged_name {
    struct merged_file *folder;
    const char *text;
    struct merged_file *original; /* in an old folder: what it held before the first run */
    struct merged_file *now;
    unsigned marks; /* of its slot */
    struct merged_name *next;
};

struct merge {
    uint32_t first;
    const struct undo_paths *chosen;

    ARRAY(struct merged_file *) old_files; /* the root first, and a folder before what it held */
    ARRAY(struct merged_name *) slots;     /* the names in old folders, in the same order */
    struct map names;
    struct map identities; /* to a pointer to the file */
    ARRAY(struct end_edit) edits;
    ARRAY(struct undo_trace) undo_traces;
    const char *cwd, *command;
    uint64_t started, new_since;
    uint64_t first_end; /* of the first run that touched anything */
    struct arena arena;
};

/* -ECANCELED, after saying why, if the chosen paths cannot be separated from the others. */
int merge_add(struct merge *merge, const struct past_run *run, uint32_t number);

/* Makes a journal and an end state in memory. `end_state` gets the latter's bytes. */
int merge_finish(struct merge *merge, struct past_run *merged, struct buffer *end_state);

void merge_free(struct merge *merge);
