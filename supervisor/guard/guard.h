/*
 * The guards of protected names: git's control files, and editor, shell and agent files. They see
 * each change that the path rules allow, with the tree lock held, and can only refuse it or have
 * it made in a safer way.
 */
#pragma once

#include "supervisor/fs/change.h"

/* Cheap, and scans nothing. Runs before the command starts, with only policy and tmpdir set. */
struct guard *guard_new(const struct session *session);

/* Called once the tree has ended, before the report closes. */
void guard_free(struct session *session);

/*
 * The guard as an observer of changes (see fs/change.h). guard_act makes the two changes that the
 * guard takes over: it stages the open of a control file, and makes a rename onto one by copying.
 */
enum guard_answer guard_check(struct call *call, struct change *change);
void guard_finish(struct call *call, struct change *change, int result);
int guard_act(const struct change *change);

/* Whether a refused change is git trying to hard-link an object, which it then copies. */
bool guard_is_routine_refusal(const struct change *change);

/* Descriptors for which the filter traps close and dup. They lie below the usual limit of 1024. */
enum {
    GUARD_FIRST_FD = 1008,
    GUARD_FD_COUNT = 8,
};

/* close; and dup, dup2, dup3 and fcntl's F_DUPFD forms, from a descriptor in that range. */
call_handler guard_close, guard_dup;
