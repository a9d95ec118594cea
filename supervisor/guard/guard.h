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

enum guard_answer {
    GUARD_ALLOW,
    GUARD_REFUSE, /* change->event has the verdict */
    GUARD_ACT,    /* allowed, but guard_act must make the change */
};

/* Every guard_check is followed by guard_finish, so the guards may hold a lock in between. */
enum guard_answer guard_check(struct call *call, struct change *change);

/*
 * Makes a rename or an open in the guard's own way, and returns the result of the caller's call:
 * for an open, the descriptor that it installed. The mode has the caller's umask still to come off.
 */
int guard_act(struct call *call, struct change *change);

/* `result` is negative if the change was refused or failed. */
void guard_finish(struct call *call, struct change *change, int result);

/* Whether a refused change is git's try at linking an object, which it then copies. */
bool guard_is_routine_refusal(struct call *call, const struct change *change);

/* Descriptors for which the filter traps close and dup. They lie below the usual limit of 1024. */
enum {
    GUARD_FIRST_FD = 1008,
    GUARD_FD_COUNT = 8,
};

/* close; and dup, dup2, dup3 and fcntl's F_DUPFD forms, from a descriptor in that range. */
call_handler guard_close, guard_dup;
