/* The tree lock, which keeps what was judged in place until it has been acted on. */
#pragma once

#include "policy/base/scope.h"
#include "supervisor/core/session.h"

enum lock_mode {
    LOCK_SHARED,
    LOCK_EXCLUSIVE, /* for whatever takes a name away or gives it another file */
};

struct tree_lock {
    pthread_rwlock_t *held;
};

#define AUTO_TREE_LOCK CLEANUP(tree_unlock) __attribute__((unused))

struct tree_lock tree_lock(struct session *session, enum lock_mode mode);

/* May be called early, ahead of a wait; a second call does nothing. */
void tree_unlock(struct tree_lock *lock);
