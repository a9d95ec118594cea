/* Saves what a run is about to change or lose, so that the run can be taken back: docs/undo.md. */
#pragma once

#include "supervisor/fs/change.h"

struct session_options;

#define UNDO_DEFAULT_LIMIT (UINT64_C(4) << 30)

/*
 * Called in the keeper. If the options ask for an undoable run, undo_begin claims its folder in the
 * store, hides the store from the run and sets session->undo, or says why it cannot. undo_end comes
 * after the last process has ended. It takes a scratch run back, and returns the final exit status.
 */
int undo_begin(struct command *command, struct policy_builder *builder);
int undo_end(struct session *session, int status);

/* In place of undo_begin, for every session. Each undoable command becomes a run of its own. */
int undo_begin_session(struct command *command, struct policy_builder *builder);

/*
 * Called in a session's supervisor, before a command starts and before its status is passed on.
 * If undo_command_begin fails, the command must not start. In any case `notes` may get lines for
 * the user. undo_command_end closes the ticket, which is -1 unless the command's `options` or the
 * session's are undoable.
 */
int undo_command_begin(struct session *session, const struct session_options *options, char **argv,
                       int *ticket, struct buffer *notes);
void undo_command_end(struct session *session, int ticket, int status);

/* Called in the supervisor, before the first change and after the last, even without an undo. */
int undo_watch(struct session *session);
void undo_record_end_state(struct session *session);

/* The folder in the store that the supervisor writes to; -1 in a session. */
int undo_folder_fd(const struct undo *undo);

/*
 * The undo as an observer of changes (see fs/change.h). undo_before refuses a change if it cannot
 * save what would be lost. No other change is saved or made until undo_after.
 */
enum observer_answer undo_before(struct call *call, struct change *change);
void undo_after(struct call *call, struct change *change, int result);
