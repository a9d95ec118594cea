/*
 * A table with a record for each socket, which lasts as long as the socket but does not keep it
 * open. An epoll set drops a file when its last descriptor closes, and procfs lists what is left.
 */
#pragma once

#include "policy/base/map.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    WATCH_MAX_SOCKETS = 32768,
};

struct watch_table {
    pthread_mutex_t lock; /* held around every call below, and while a record is in use */
    atomic_size_t count;  /* may be read without the lock; closed sockets count until a sweep */
    int epoll;
    struct map records;
    size_t sweep_at;
    int64_t swept_ms;
};

#define WATCH_EMPTY ((struct watch_table){.lock = PTHREAD_MUTEX_INITIALIZER, .epoll = -1})

void watch_clear(struct watch_table *watch);

/* Finds the socket's record, or makes a zeroed one of `size` bytes. -ENOBUFS at the cap. */
int watch_add(struct watch_table *watch, int fd, ino_t inode, size_t size, void **record);

void *watch_find(const struct watch_table *watch, ino_t inode);

/* The first record that `matches`, or NULL. */
void *watch_search(const struct watch_table *watch,
                   bool (*matches)(const void *record, const void *key), const void *key);

/* Drops the records of closed sockets. */
int watch_sweep(struct watch_table *watch);
