/*
 * An undo of chosen paths. It leaves each run in the history, with a note of the paths that were
 * taken back. Whatever the run saved at or below those is ignored from then on.
 */
#pragma once

#include "supervisor/undo/restore.h"

enum chosen_part {
    CHOSEN_OUTSIDE,
    CHOSEN_ABOVE, /* on the way to a chosen path */
    CHOSEN_INSIDE,
};

/*
 * Where a name from before or after a run lies. With no chosen paths, all that is left is inside.
 */
enum chosen_part chosen_part_of_slot(const struct undo_paths *chosen, const struct journal *journal,
                                     const struct undo_slot *slot);
enum chosen_part chosen_part_of_entry(const struct undo_paths *chosen,
                                      const struct journal *journal, const struct end_entry *entry);

/* Says so and returns -ECANCELED if the run moved or linked a file into or out of the paths. */
int chosen_check(const struct undo_paths *chosen, const struct past_run *run, uint32_t number);

/* After the undo: notes the paths in a run's journal, and deletes what it saved of them. */
int chosen_drop(const struct undo_paths *chosen, struct past_run *run);
