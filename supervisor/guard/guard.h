/*
 * The guard of protected names: git's control files, and editor, shell and agent files. It sees
 * each change that the path rules allow, and can only refuse it or make it in a safer way.
 */
#pragma once

#include "supervisor/fs/change.h"

/* Scans nothing, so it is cheap. It needs only the session's policy and tmpdir to be set. */
struct guard *guard_new(const struct session *session);

/* Also publishes unclosed staged files. Call it after the last process and before report_finish. */
void guard_free(struct session *session);

/*
 * For each command of a session; hold no lock. The first has the links to protected and denied
 * files looked for again. The second publishes the staged files whose opener has gone.
 */
void guard_command_starts(struct session *session);
void guard_command_ended(struct session *session);

/* Before each trapped call, publishes what a shell has finished writing. Hold no lock. */
void guard_call_begins(struct session *session);

/*
 * The guard as an observer of changes (see fs/change.h). guard_act makes the two changes that the
 * guard takes over: it stages the open of a control file, and makes a rename onto one by copying.
 */
enum observer_answer guard_check(struct call *call, struct change *change);
void guard_finish(struct call *call, struct change *change, int result);
int guard_act(const struct change *change);

/* Whether a refused change is git trying to hard-link an object, which it then copies. */
bool guard_is_routine_refusal(const struct change *change);

/* The filter traps close, dup, dup2, dup3 and fcntl's F_DUPFD forms only for staged files. */
call_handler guard_close, guard_dup;
