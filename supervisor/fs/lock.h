/*
 * The locks around a change. A thread that needs several takes them in this order:
 *
 *   1. The tree lock, from resolving a path until the change is done. For a change by git, the
 *      mutex of the checkouts comes right after it.
 *   2. The guard's read-write lock, from its `before` to its `after` (see change.h).
 *   3. The undo's mutex, likewise.
 *   4. The audit log's mutex, from writing the record until the result is known.
 *   5. The guard's mutex, or the umask lock. Nothing is reported while either is held.
 *
 * The small tables of this folder, and the summary, each have a mutex that comes after these.
 */
#pragma once

#include "supervisor/core/call.h"

enum lock_mode {
    LOCK_SHARED,
    LOCK_EXCLUSIVE, /* for a change that removes a name, or gives it to another file */
};

#define AUTO_UNLOCK CLEANUP(lock_release) __attribute__((unused))

/* Holds the tree lock to the end of the block, so that no judged name moves before it is used. */
#define TREE_LOCKED(call, mode) AUTO_UNLOCK pthread_rwlock_t *held_tree = lock_tree(call, mode)

/*
 * Gives the supervisor the caller's umask to the end of the block. We cannot mask the mode
 * ourselves, since a default ACL overrides the umask. All threads share one umask (Docker refuses
 * unshare), so callers with different ones take turns.
 */
#define WITH_CALLERS_UMASK(call) AUTO_UNLOCK pthread_rwlock_t *held_umask = lock_umask(call)

pthread_rwlock_t *lock_tree(struct call *call, enum lock_mode mode);
pthread_rwlock_t *lock_umask(struct call *call);

/* May be called early, before a wait. A second call does nothing. */
void lock_release(pthread_rwlock_t **lock);
