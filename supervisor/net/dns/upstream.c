#include "supervisor/net/dns/upstream.h"

#include "policy/base/scope.h"

/* The successor of ares_query is newer than Debian 12. */
#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>
#include <arpa/nameser.h>
#include <sys/epoll.h>

enum {
    /* Clients wait about five seconds, so a second server must get its turn before that. */
    FIRST_TRY_MS = 2000,
    TRIES = 2,
};

struct upstream {
    int epoll;
    ares_channel channel; /* NULL until the first question */
    size_t pending;
};

struct question {
    struct upstream *upstream;
    upstream_callback *callback;
    void *context;
};

int upstream_new(struct upstream **upstream)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return last_error();
    *upstream = NEW(struct upstream);
    (*upstream)->epoll = epoll;
    return 0;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    if (upstream->channel)
        ares_destroy(upstream->channel);
    close(upstream->epoll);
    free(upstream);
}

static void follow_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    const struct upstream *upstream = context;
    struct epoll_event event = {(readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0), {.fd = fd}};
    if (!event.events)
        epoll_ctl(upstream->epoll, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(upstream->epoll, EPOLL_CTL_MOD, fd, &event) < 0)
        epoll_ctl(upstream->epoll, EPOLL_CTL_ADD, fd, &event);
}

static int open_channel(struct upstream *upstream)
{
    /* No EDNS, which newer versions default to: its reply would not suit a client without it. */
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES,
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .sock_state_cb = follow_socket,
        .sock_state_cb_data = upstream,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    ares_channel channel;
    if (ares_init_options(&channel, &options, given) != ARES_SUCCESS)
        return -EIO;
    upstream->channel = channel;
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): c-ares fixes the signature. */
static void finish(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    (void)status, (void)timeouts;
    AUTO_FREE struct question *question = context;
    question->upstream->pending--;
    question->callback(question->context, size > 0 ? reply : NULL, size > 0 ? (size_t)size : 0);
}

bool upstream_is_full(const struct upstream *upstream)
{
    return upstream->pending >= UPSTREAM_MAX_PENDING;
}

void upstream_ask(struct upstream *upstream, const char *name, int type,
                  upstream_callback *callback, void *context)
{
    if (upstream_is_full(upstream) || (!upstream->channel && open_channel(upstream) < 0)) {
        callback(context, NULL, 0);
        return;
    }
    struct question *question = NEW(struct question);
    *question = (struct question){upstream, callback, context};
    upstream->pending++;
    ares_query(upstream->channel, name, ns_c_in, type, finish, question);
}

int upstream_fd(const struct upstream *upstream)
{
    return upstream->epoll;
}

int upstream_timeout(struct upstream *upstream)
{
    struct timeval left;
    if (!upstream->pending || !ares_timeout(upstream->channel, NULL, &left))
        return -1;
    return (int)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1);
}

void upstream_work(struct upstream *upstream)
{
    if (!upstream->channel)
        return;
    struct epoll_event events[16];
    int count = epoll_wait(upstream->epoll, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        ares_process_fd(upstream->channel, events[i].events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
                        events[i].events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
    }
    if (count <= 0)
        ares_process_fd(upstream->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}
