#include "supervisor/relay/idle.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    KEY_LINK = -1,
    KEY_ANY = -2,
};

/* Each event wakes one worker, once. */
static int watch(const struct idle *idle, int fd, short events, int key)
{
    struct epoll_event event = {(unsigned short)events | EPOLLONESHOT, {.fd = key}};
    if (epoll_ctl(idle->epoll, EPOLL_CTL_MOD, fd, &event) == 0)
        return 0;
    return errno_of(epoll_ctl(idle->epoll, EPOLL_CTL_ADD, fd, &event));
}

int idle_open(struct idle *idle, int link)
{
    *idle = (struct idle){.link = link, .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((idle->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (idle->always_ready = eventfd(1, EFD_CLOEXEC)) < 0)
        return last_error();
    return idle_watch_link(idle);
}

int idle_watch_link(struct idle *idle)
{
    return watch(idle, idle->link, POLLIN, KEY_LINK);
}

int idle_add(struct idle *idle, struct connection *connection, int key,
             const struct pollfd waits[static 2])
{
    LOCKED(&idle->lock);
    if (idle->is_closed)
        return -ESHUTDOWN;
    for (size_t i = 0; i < 2; i++) {
        const struct pollfd *own = &waits[i], *other = &waits[1 - i];
        short events = (short)(own->events | (own->fd == other->fd ? other->events : 0));
        int error = own->fd < 0 ? 0 : watch(idle, own->fd, events, key);
        if (error < 0)
            return error;
    }
    *(void **)map_insert(&idle->connections, &key, sizeof(key), sizeof(void *)) = connection;
    idle->highest_key = MAX(idle->highest_key, key);
    return 0;
}

static struct connection *take(struct idle *idle, int key)
{
    void **slot = map_find(&idle->connections, &key, sizeof(key));
    if (!slot)
        return NULL;
    struct connection *connection = *slot;
    map_remove(&idle->connections, &key, sizeof(key));
    return connection;
}

static struct connection *take_any(struct idle *idle)
{
    struct connection *connection = NULL;
    while (!connection && idle->connections.count)
        connection = take(idle, idle->highest_key--);
    if (connection)
        (void)watch(idle, idle->always_ready, POLLIN, KEY_ANY); /* re-arming cannot fail */
    return connection;
}

/* An event holds a key and no pointer, since it can come after its connection has been taken. */
struct connection *idle_next(struct idle *idle)
{
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(idle->epoll, &event, 1, -1) != 1)
            continue;
        int key = event.data.fd;
        if (key == KEY_LINK)
            return NULL;
        LOCKED(&idle->lock);
        struct connection *connection = key == KEY_ANY ? take_any(idle) : take(idle, key);
        if (connection)
            return connection;
    }
}

int idle_close(struct idle *idle)
{
    LOCKED(&idle->lock);
    idle->is_closed = true;
    return idle->connections.count ? watch(idle, idle->always_ready, POLLIN, KEY_ANY) : 0;
}
