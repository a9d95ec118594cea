/*
 * A run can take away the name that makes a place matter, such as a bare repository's HEAD. No
 * guard then keeps a later run from writing there, and an undo would make what it wrote count.
 */
#pragma once

#include "supervisor/undo/end_state.h"

/* Tells of each such place that has changed since `moment`. Returns how many. */
size_t revival_find_edits(struct survey *survey, uint64_t moment, end_state_listener *tell,
                          void *context);
