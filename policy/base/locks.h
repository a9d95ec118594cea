/* Takes and releases locks, and tells the thread's watcher if it has one. That is for --stats. */
#pragma once

#include <pthread.h>

enum lock_use {
    LOCK_USE_MUTEX,
    LOCK_USE_SHARED,
    LOCK_USE_EXCLUSIVE,
};

struct lock_watcher {
    void (*waits)(void);
    /* `site` is the source file, a space, and the expression for the lock. */
    void (*holds)(const void *lock, const char *site, enum lock_use use);
    void (*releases)(const void *lock);
};

extern __thread const struct lock_watcher *lock_watcher;

#define MUTEX_LOCK(mutex) locks_take(mutex, __FILE__ " " #mutex, LOCK_USE_MUTEX)
#define RWLOCK_SHARED(lock) locks_take(lock, __FILE__ " " #lock, LOCK_USE_SHARED)
#define RWLOCK_EXCLUSIVE(lock) locks_take(lock, __FILE__ " " #lock, LOCK_USE_EXCLUSIVE)

/* Returns the lock. */
static inline void *locks_take(void *lock, const char *site, enum lock_use use)
{
    if (lock_watcher)
        lock_watcher->waits();
    if (use == LOCK_USE_MUTEX)
        pthread_mutex_lock(lock);
    else if (use == LOCK_USE_SHARED)
        pthread_rwlock_rdlock(lock);
    else
        pthread_rwlock_wrlock(lock);
    if (lock_watcher)
        lock_watcher->holds(lock, site, use);
    return lock;
}

static inline void mutex_unlock(pthread_mutex_t *mutex)
{
    if (lock_watcher)
        lock_watcher->releases(mutex);
    pthread_mutex_unlock(mutex);
}

static inline void rwlock_unlock(pthread_rwlock_t *lock)
{
    if (lock_watcher)
        lock_watcher->releases(lock);
    pthread_rwlock_unlock(lock);
}
