#include "supervisor/net/relayed/dial.h"

#include "supervisor/net/sockets/watch.h"
#include "supervisor/relay/proxies.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>

enum {
    HOP_PATIENCE_MS = 2000,
    NEVER = -1,
};

void dial_release(struct dial *dial)
{
    scope_close(&dial->fd);
    scope_close(&dial->answer);
}

static int domain_of(const struct endpoint *endpoint)
{
    return ip_is_v4(&endpoint->address) ? AF_INET : AF_INET6;
}

static int start_hop(struct dial *dial)
{
    const struct endpoint *hop = &dial->hops.at[dial->tried++];
    AUTO_FD int fd = socket(domain_of(hop), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return last_error();
    /* The client's own socket has already gathered small writes, if it was meant to. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct endpoint source = {dial->source};
    if (!ip_is_wildcard(&source.address) && !dial->target.is_proxied &&
        domain_of(&source) == domain_of(hop)) {
        struct address own = address_of(&source, domain_of(hop));
        if (bind(fd, &own.any, own.length) < 0)
            return last_error();
    }
    struct address address = address_of(hop, domain_of(hop));
    if (connect(fd, &address.any, address.length) < 0 && errno != EINPROGRESS)
        return last_error();
    dial->fd = take_fd(&fd);
    dial->hop_deadline_ms =
        dial->tried < dial->hops.count ? watch_now_ms() + HOP_PATIENCE_MS : NEVER;
    return 0;
}

static int time_until(int64_t deadline_ms)
{
    return deadline_ms == NEVER ? NEVER : (int)MAX(deadline_ms - watch_now_ms(), 0);
}

/* Returns the events that came, or -EINPROGRESS if none did. */
static int await(int fd, short events, int timeout_ms, int cancel)
{
    struct pollfd waits[] = {{fd, events}, {cancel, POLLIN}};
    if (poll(waits, COUNT_OF(waits), timeout_ms) < 0)
        return last_error();
    if (waits[1].revents)
        return -ECANCELED;
    return waits[0].revents ?: -EINPROGRESS;
}

static int await_hop(struct dial *dial, int timeout_ms, int cancel)
{
    int patience = time_until(dial->hop_deadline_ms);
    bool gives_up = patience != NEVER && (timeout_ms == NEVER || patience < timeout_ms);
    int events = await(dial->fd, POLLOUT, gives_up ? patience : timeout_ms, cancel);
    if (events < 0)
        return events == -EINPROGRESS && gives_up ? -ETIMEDOUT : events;
    int error = events & POLLERR ? sock_option(&(struct sock){dial->fd}, SO_ERROR) : 0;
    /* A server that has already hung up did connect, and what it sent is there to be read. */
    return error == ECONNRESET || error == EPIPE ? 0 : -abs(error);
}

static int reach_hop(struct dial *dial, int timeout_ms, int cancel)
{
    for (;;) {
        int error = dial->fd < 0 ? start_hop(dial) : 0;
        if (error == 0)
            error = await_hop(dial, timeout_ms, cancel);
        if (error == 0 || error == -EINPROGRESS || error == -EINTR || error == -ECANCELED)
            return error;
        if (dial->tried == FINDER_MAX_ADDRESSES)
            referee_record_fault(dial->referee, &dial->target,
                                 "only its first 16 addresses are tried", error);
        if (dial->tried == dial->hops.count)
            return error;
        scope_close(&dial->fd);
    }
}

static int advance(struct dial *dial, int timeout_ms, int cancel)
{
    int64_t deadline_ms = timeout_ms == NEVER ? NEVER : watch_now_ms() + timeout_ms;
    if (dial->answer < 0) {
        int error = reach_hop(dial, timeout_ms, cancel);
        if (!dial->target.is_proxied || error == -EINPROGRESS || error == -EINTR ||
            error == -ECANCELED)
            return error;
        if (error < 0) {
            referee_record_fault(dial->referee, &dial->target, "the proxy cannot be reached",
                                 error);
            return error;
        }
        dial->target.is_forwarded =
            dial->target.endpoint.port == PROXY_PLAIN_PORT && *dial->forwards;
        if (dial->target.is_forwarded)
            return 0;
        int answer = referee_tunnel(dial->referee, &dial->target, dial->fd);
        if (answer < 0)
            return answer;
        dial->answer = answer;
    }
    int events = await(dial->answer, POLLIN, time_until(deadline_ms), cancel);
    int error = events < 0 ? events : link_await(dial->answer);
    return error == -EPIPE ? -ECONNREFUSED : error;
}

int dial_advance(struct dial *dial, int timeout_ms, int cancel)
{
    int error = advance(dial, timeout_ms, cancel);
    if (error != LINK_NO_TUNNEL || dial->answer < 0)
        return error;
    *dial->forwards = true;
    dial_release(dial);
    dial->tried--;
    return advance(dial, timeout_ms, cancel);
}

struct endpoint dial_own_endpoint(const struct dial *dial)
{
    struct endpoint own = {0};
    if (dial->fd >= 0)
        sock_local_endpoint(
            &(struct sock){dial->fd, .domain = domain_of(&dial->hops.at[dial->tried - 1])}, &own);
    return own;
}
