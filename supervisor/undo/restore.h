/* Opens a run in the store, and undoes it. The past_run functions print why if they fail. */
#pragma once

#include "supervisor/undo/end_state.h"

struct past_run {
    struct journal journal;
    struct end_state end_state;
    struct inventory inventory;
    bool has_edits, has_losses; /* from past_run_check */
};

#define PAST_RUN_NONE ((struct past_run){.journal = JOURNAL_NONE, .inventory = INVENTORY_NONE})
#define AUTO_PAST_RUN CLEANUP(past_run_free)

/* Reads the run in `folder`, and takes an inventory below `root`. Both descriptors are borrowed. */
int past_run_open(struct past_run *run, int folder, int root);

/* The two halves of past_run_open. `folder` may be a negative errno. */
int past_run_read(struct past_run *run, int folder);
int past_run_look(struct past_run *run, int root);

void past_run_free(struct past_run *run);

/* Records the present state as the one that the run left. */
int past_run_record_end(struct past_run *run);

/*
 * Gives the run in `folder` an end state, if it was killed and has none. What has changed since its
 * last sign of life goes on counting as a later edit.
 */
int past_run_record_late_end(int folder);

/*
 * Undoes the run, and checks the result. If that would lose later edits or could not be exact, it
 * lists why, changes nothing and returns -ECANCELED. With `forces` it does what it can, and returns
 * -ECANCELED only if something could not be brought back.
 */
int past_run_undo(struct past_run *run, bool forces);

/* The two halves of that. */
int past_run_check(struct past_run *run, bool forces);
int past_run_restore(struct past_run *run);

/*
 * Returns the tree to the state in the journal, and silently skips what cannot be restored. If it
 * is interrupted anywhere, a new inventory and another call finish the work.
 */
int restore_tree(struct inventory *inventory);
