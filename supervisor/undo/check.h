/*
 * The checks that make an undo exact: three before it changes anything, and one afterwards. Each
 * passes the problems that it finds to `tell`, which may be NULL, and returns their number.
 */
#pragma once

#include "supervisor/undo/end_state.h"

typedef void check_listener(const char *path, const char *what, void *context);

/* Finds the paths where an undo would lose a change that the run did not make. */
size_t check_later_edits(struct inventory *inventory, check_listener *tell, void *context);

/* Finds the files that cannot be restored. Sets node->is_damaged, so restore_tree skips them. */
size_t check_saved(struct inventory *inventory, check_listener *tell, void *context);

/* Finds the files and folders that the undo may not write, and the disks that are too full. */
size_t check_obstacles(struct inventory *inventory, check_listener *tell, void *context);

/* Finds the names that are not as before the run. Needs an inventory taken after the undo. */
size_t check_restored(struct inventory *inventory, check_listener *tell, void *context);

/* From the same inventory, prints what the user had no right to restore: a line for each kind. */
void check_say_shortfalls(struct inventory *inventory);

/* The rest is shared by the files that implement these checks. */
struct check_findings {
    struct inventory *inventory;
    check_listener *tell;
    void *context;
    size_t count;
};

void check_report(struct check_findings *findings, const char *path, const char *what);

/* Part of check_later_edits, in reactivation.c: finds such changes made after `moment`. */
void check_reactivation(struct check_findings *findings, uint64_t moment);
