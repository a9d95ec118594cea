/* What makes an undo exact: the checks before it changes anything, and the one after it. */
#pragma once

#include "supervisor/undo/end_state.h"

/*
 * Tells of each file that cannot be brought back as it was, and returns how many. A node whose copy
 * is damaged is noted, so that restore_tree leaves it alone.
 */
size_t check_saved(struct survey *survey, end_state_listener *tell, void *context);

/* Tells of each folder that is closed to the undo, and of each disk that is too full for it. */
size_t check_obstacles(struct survey *survey, end_state_listener *tell, void *context);

/* Tells of each name that is not as before the run, by a survey that was taken after the undo. */
size_t check_restored(struct survey *survey, end_state_listener *tell, void *context);

/* Says what the same survey shows was not in the user's power to restore, in a line for each kind.
 */
void check_say_shortfalls(struct survey *survey);
