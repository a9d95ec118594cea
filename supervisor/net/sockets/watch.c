#include "supervisor/net/sockets/watch.h"

#include "policy/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>

enum {
    SWEEP_SLACK = 64,
    MAX_LISTING_SIZE = 256 * WATCH_MAX_SOCKETS,
};

struct slot {
    bool is_open;
    _Alignas(uint64_t) char record[];
};

struct search {
    bool (*matches)(const void *record, const void *key);
    const void *key;
    void *found;
};

void watch_clear(struct watch *watch)
{
    scope_close(&watch->epoll);
    map_clear(&watch->records);
    watch->count = 0;
}

void *watch_find(const struct watch *watch, ino_t inode)
{
    struct slot *slot = map_find(&watch->records, &inode, sizeof(inode));
    return slot ? slot->record : NULL;
}

int watch_add(struct watch *watch, int fd, ino_t inode, size_t size, void **record)
{
    void *known = watch_find(watch, inode);
    if (known) {
        *record = known;
        return 0;
    }

    if (watch->epoll < 0 && (watch->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return last_error();
    if (watch->count >= watch->sweep_at + SWEEP_SLACK || watch->count >= WATCH_MAX_SOCKETS)
        watch_sweep(watch);
    if (watch->count >= WATCH_MAX_SOCKETS)
        return -ENOBUFS;
    if (epoll_ctl(watch->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.data.u64 = inode}) < 0)
        return -ENOBUFS;

    struct slot *slot = map_insert(&watch->records, &inode, sizeof(inode), sizeof(*slot) + size);
    watch->count = watch->records.count;
    *record = slot->record;
    return 0;
}

static void try_record(const void *key, size_t key_size, void *value, void *context)
{
    (void)key, (void)key_size;
    struct search *search = context;
    struct slot *slot = value;
    if (!search->found && search->matches(slot->record, search->key))
        search->found = slot->record;
}

void *watch_search(const struct watch *watch, bool (*matches)(const void *record, const void *key),
                   const void *key)
{
    struct search search = {matches, key, NULL};
    map_each(&watch->records, try_record, &search);
    return search.found;
}

static void collect_closed(const void *key, size_t key_size, void *value, void *closed)
{
    struct slot *slot = value;
    if (!slot->is_open)
        buffer_append(closed, key, key_size);
    slot->is_open = false;
}

int watch_sweep(struct watch *watch)
{
    watch->swept_ms = watch_now_ms();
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
        struct slot *slot = map_find(&watch->records, &inode, sizeof(inode));
        if (slot)
            slot->is_open = true;
    }

    AUTO_BUFFER struct buffer closed = {0};
    map_each(&watch->records, collect_closed, &closed);
    for (size_t at = 0; at < closed.length; at += sizeof(ino_t))
        map_remove(&watch->records, closed.data + at, sizeof(ino_t));
    watch->count = watch->records.count;
    watch->sweep_at = 2 * watch->records.count;
    return 0;
}

int64_t watch_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
