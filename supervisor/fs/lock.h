/*
 * The locks around a change. A thread that needs several takes them in this order:
 *
 *   1. The tree lock, from resolving a path until the change is done. If it is shared, one file
 *      lock comes right after it. For a change by git, the mutex of the checkouts comes next.
 *   2. The guard's change lock, from its `before` to its `after` (see change.h).
 *   3. The undo's mutex, likewise.
 *   4. The audit log's mutex, from writing the record until the result is known.
 *   5. The guard's table lock, or the umask lock. Nothing is reported while either is held.
 *
 * The small tables of this folder, and the summary, each have a mutex that comes after these.
 *
 * A name that has been judged keeps its file until it has been acted on, for these reasons:
 *
 *   - Every rename, and every deletion of anything but a regular file, holds the tree lock
 *     exclusively. So while it is shared, each folder and symlink stays where it is.
 *   - A regular file may be deleted under the shared tree lock, but only with its file lock held
 *     exclusively. Any other call that resolves a path or descriptor to that file shares that lock.
 *     The lock is chosen by inode, so it covers every name and mount that leads to the file.
 *   - The inode is known only after the lookup, so a deletion can come between the lookup and the
 *     lock. It leaves its number in the lock. Whoever finds a newer number there looks again, and
 *     keeps the lock meanwhile.
 *   - Making a name never replaces a file, so a missing name needs no lock.
 *
 * Any other regular file, such as one that a scan or the guard comes across, can go at any moment.
 * A deletion that anything else must not overlap still takes the whole tree: see remove.c.
 */
#pragma once

#include "supervisor/core/call.h"

enum lock_mode {
    LOCK_SHARED,
    LOCK_EXCLUSIVE, /* for a change that removes a name, or gives it to another file */
};

enum {
    FILE_LOCK_BITS = 8,
};

/* Files share a fixed number of these. */
struct file_lock {
    pthread_rwlock_t file_lock;
    uint64_t last_removal;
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

/* The number of the latest deletion under a file lock. Take it before a lookup, for lock_file. */
uint64_t lock_last_removal(const struct call *call);

/*
 * Holds a file's lock for as long as this thread shares the tree lock, in place of any that it
 * held. Returns false if the file may have lost a name after deletion number `seen`.
 */
bool lock_file(struct call *call, const struct stat *file, enum lock_mode mode, uint64_t seen);

/* Call this after deleting a file whose lock is held exclusively. */
void lock_note_removal(struct call *call);

/* May be called early, before a wait. A second call does nothing. */
void lock_release(pthread_rwlock_t **lock);
