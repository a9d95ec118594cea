#include "supervisor/net/dns/client.h"

#include "policy/base/complain.h"
#include "policy/base/scope.h"
#include "supervisor/net/dns/file_stamp.h"

/* ares_query is deprecated, but Debian 12 lacks its successor. */
#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>
#include <arpa/nameser.h>
#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>

enum {
    /* Clients wait about five seconds, so a second server must get its turn before that. */
    FIRST_TRY_MS = 2000,
    TRIES = 2,
};

struct dns_client {
    int epoll;
    ares_channel channel; /* NULL until the first query */
    struct file_stamp resolv_conf;
    size_t pending;
};

struct pending_query {
    struct dns_client *client;
    dns_client_callback *callback;
    void *context;
};

static struct {
    typeof(ares_init_options) *ares_init_options;
    typeof(ares_destroy) *ares_destroy;
    typeof(ares_query) *ares_query;
    typeof(ares_timeout) *ares_timeout;
    typeof(ares_process_fd) *ares_process_fd;
    bool is_loaded;
} cares;

#define FIND(library, name) (cares.name = (typeof(name) *)dlsym(library, #name))

int dns_client_load(void)
{
    void *library = dlopen("libcares.so.2", RTLD_NOW | RTLD_LOCAL);
    cares.is_loaded = library && FIND(library, ares_init_options) && FIND(library, ares_destroy) &&
                      FIND(library, ares_query) && FIND(library, ares_timeout) &&
                      FIND(library, ares_process_fd);
    if (cares.is_loaded)
        return 0;
    complain("a run that may reach hosts needs c-ares (Debian's libc-ares2): %s", dlerror());
    return -ELIBACC;
}

int dns_client_new(struct dns_client **client)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return last_error();
    *client = NEW(struct dns_client);
    (*client)->epoll = epoll;
    return 0;
}

void dns_client_free(struct dns_client *client)
{
    if (!client)
        return;
    if (client->channel)
        cares.ares_destroy(client->channel);
    close(client->epoll);
    free(client);
}

static void follow_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    const struct dns_client *client = context;
    struct epoll_event event = {(readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0), {.fd = fd}};
    if (!event.events)
        epoll_ctl(client->epoll, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(client->epoll, EPOLL_CTL_MOD, fd, &event) < 0)
        epoll_ctl(client->epoll, EPOLL_CTL_ADD, fd, &event);
}

static int open_channel(struct dns_client *client)
{
    /* No EDNS, which newer versions default to: its reply would not suit a client without it. */
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES,
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .sock_state_cb = follow_socket,
        .sock_state_cb_data = client,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    ares_channel channel;
    if (!cares.is_loaded || cares.ares_init_options(&channel, &options, given) != ARES_SUCCESS)
        return -EIO;
    client->channel = channel;
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): c-ares fixes the signature. */
static void finish(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    (void)status, (void)timeouts;
    AUTO_FREE struct pending_query *query = context;
    query->client->pending--;
    query->callback(query->context, size > 0 ? reply : NULL, size > 0 ? (size_t)size : 0);
}

bool dns_client_is_full(const struct dns_client *client)
{
    return client->pending >= DNS_CLIENT_MAX_PENDING;
}

void dns_client_ask(struct dns_client *client, const char *name, int type,
                    dns_client_callback *callback, void *context)
{
    /* The name servers change with the network, such as when a laptop is moved. */
    if (!client->pending && file_stamp_renew(&client->resolv_conf, "/etc/resolv.conf") &&
        client->channel)
        cares.ares_destroy(TAKE(client->channel));
    if (dns_client_is_full(client) || (!client->channel && open_channel(client) < 0)) {
        callback(context, NULL, 0);
        return;
    }
    struct pending_query *query = NEW(struct pending_query);
    *query = (struct pending_query){client, callback, context};
    client->pending++;
    cares.ares_query(client->channel, name, ns_c_in, type, finish, query);
}

int dns_client_fd(const struct dns_client *client)
{
    return client->epoll;
}

int dns_client_timeout(struct dns_client *client)
{
    struct timeval left;
    if (!client->pending || !cares.ares_timeout(client->channel, NULL, &left))
        return -1;
    return (int)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1);
}

void dns_client_work(struct dns_client *client)
{
    if (!client->channel)
        return;
    struct epoll_event events[16];
    int count = epoll_wait(client->epoll, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        cares.ares_process_fd(client->channel, events[i].events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
                              events[i].events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
    }
    if (count <= 0)
        cares.ares_process_fd(client->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

void dns_client_wait(struct dns_client *client)
{
    while (client->pending) {
        poll(&(struct pollfd){client->epoll, POLLIN}, 1, dns_client_timeout(client));
        dns_client_work(client);
    }
}
