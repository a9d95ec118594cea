#include "supervisor/net/sockets/watch.h"

#include "policy/base/buffer.h"
#include "policy/base/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>

enum {
    SWEEP_SLACK = 64,
    MAX_LISTING_SIZE = 256 * WATCH_MAX_SOCKETS,
};

struct watch_slot {
    bool is_open;
    _Alignas(uint64_t) char record[];
};

void watch_clear(struct watch_table *watch)
{
    scope_close(&watch->epoll);
    map_clear(&watch->records);
    watch->count = 0;
}

void *watch_find(const struct watch_table *watch, ino_t inode)
{
    struct watch_slot *slot = map_find(&watch->records, &inode, sizeof(inode));
    return slot ? slot->record : NULL;
}

int watch_add(struct watch_table *watch, int fd, ino_t inode, size_t size, void **record)
{
    if ((*record = watch_find(watch, inode)))
        return 0;

    if (watch->epoll < 0 && (watch->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return last_error();
    if (watch->count >= watch->sweep_at + SWEEP_SLACK || watch->count >= WATCH_MAX_SOCKETS)
        watch_sweep(watch);
    if (watch->count >= WATCH_MAX_SOCKETS)
        return -ENOBUFS;
    if (epoll_ctl(watch->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.data.u64 = inode}) < 0)
        return -ENOBUFS;

    struct watch_slot *slot =
        map_insert(&watch->records, &inode, sizeof(inode), sizeof(*slot) + size);
    watch->count = watch->records.count;
    *record = slot->record;
    return 0;
}

void *watch_search(const struct watch_table *watch,
                   bool (*matches)(const void *record, const void *key), const void *key)
{
    MAP_FOREACH(pair, &watch->records) {
        struct watch_slot *slot = pair.value;
        if (matches(slot->record, key))
            return slot->record;
    }
    return NULL;
}

int watch_sweep(struct watch_table *watch)
{
    watch->swept_ms = clock_ms();
    if (watch->count == 0)
        return 0;

    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", watch->epoll);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer listing = {0};
    int error = fd < 0 ? last_error() : buffer_read_fd(&listing, fd, MAX_LISTING_SIZE);
    if (error < 0)
        return error;

    for (const char *at = buffer_text(&listing); (at = strstr(at, "data:"));) {
        at += strlen("data:");
        ino_t inode = strtoull(at, NULL, 16);
        struct watch_slot *slot = map_find(&watch->records, &inode, sizeof(inode));
        if (slot)
            slot->is_open = true;
    }

    MAP_FOREACH(pair, &watch->records) {
        struct watch_slot *slot = pair.value;
        if (slot->is_open)
            slot->is_open = false;
        else
            map_remove(&watch->records, pair.key, pair.key_size);
    }
    watch->count = watch->records.count;
    watch->sweep_at = 2 * watch->records.count;
    return 0;
}
