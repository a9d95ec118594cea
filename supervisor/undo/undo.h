/* Saves what a run is about to change or lose, so that the run can be taken back: docs/undo.md. */
#pragma once

#include "supervisor/fs/change.h"

#define UNDO_DEFAULT_LIMIT (UINT64_C(4) << 30)

/*
 * In the keeper. The first takes the folder's place in the store, hides the store from the run and
 * sets run->undo, if the options ask for that; it says why if it cannot. The second comes once the
 * tree has ended, takes a scratch run back, and returns the status that the run ends with.
 */
int undo_begin(struct command *command, struct policy_builder *builder);
int undo_end(struct session *session, int status);

/* In the supervisor: before the first change, and after the last. For any run. */
int undo_watch(struct session *session);
void undo_record_end_state(struct session *session);

/* The folder in the store that the supervisor writes to. */
int undo_folder_fd(const struct undo *undo);

/*
 * The undo as an observer of changes (see fs/change.h). undo_before refuses a change if it cannot
 * save what would be lost. No other change is saved or made until undo_after.
 */
enum guard_answer undo_before(struct call *call, struct change *change);
void undo_after(struct call *call, struct change *change, int result);
