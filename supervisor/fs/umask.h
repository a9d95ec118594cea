/*
 * Makes files under the caller's umask. The kernel must apply it, since a default ACL overrides it.
 * The threads share one umask (Docker refuses unshare), so callers with different ones take turns.
 */
#pragma once

#include "policy/base/scope.h"
#include "supervisor/core/call.h"

struct umask_hold {
    pthread_rwlock_t *lock;
};

#define AUTO_UMASK CLEANUP(umask_release) __attribute__((unused))

struct umask_hold umask_adopt(struct call *call);
void umask_release(struct umask_hold *hold);
