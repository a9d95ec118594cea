#include "supervisor/net/relayed/dial.h"

#include "policy/base/clock.h"
#include "supervisor/net/sockets/sock.h"
#include "supervisor/relay/proxies.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    UPSTREAM_PATIENCE_MS = 2000,
};

void dial_release(struct dial *dial)
{
    scope_close(&dial->fd);
    scope_close(&dial->answer);
}

static int start_upstream(struct dial *dial)
{
    const struct endpoint *upstream = &dial->upstreams.at[dial->tried++];
    int domain = ip_domain(&upstream->address);
    AUTO_FD int fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return last_error();
    /* The client's own socket has already gathered small writes, if it was meant to. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    bool keeps_source = !ip_is_wildcard(&dial->source) && !dial->target.is_proxied &&
                        ip_domain(&dial->source) == domain;
    int error = keeps_source ? sock_bind(&(struct sock){fd, .domain = domain},
                                         &(struct endpoint){dial->source})
                             : 0;
    if (error < 0)
        return error;
    struct address address = address_of(upstream, domain);
    if (connect(fd, &address.any, address.length) < 0 && errno != EINPROGRESS)
        return last_error();
    dial->fd = take_fd(&fd);
    dial->upstream_deadline_ms =
        dial->tried < dial->upstreams.count ? clock_ms() + UPSTREAM_PATIENCE_MS : INT64_MAX;
    return 0;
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

static int await_upstream(struct dial *dial, int timeout_ms, int cancel)
{
    int patience = clock_timeout(dial->upstream_deadline_ms);
    bool gives_up = patience >= 0 && (timeout_ms < 0 || patience < timeout_ms);
    int events = await(dial->fd, POLLOUT, gives_up ? patience : timeout_ms, cancel);
    if (events < 0)
        return events == -EINPROGRESS && gives_up ? -ETIMEDOUT : events;
    int error = events & POLLERR ? sock_option(&(struct sock){dial->fd}, SO_ERROR) : 0;
    /* A server that has already hung up did connect, and what it sent is there to be read. */
    return error == ECONNRESET || error == EPIPE ? 0 : -abs(error);
}

static int reach_upstream(struct dial *dial, int timeout_ms, int cancel)
{
    for (;;) {
        int error = dial->fd < 0 ? start_upstream(dial) : 0;
        if (error == 0)
            error = await_upstream(dial, timeout_ms, cancel);
        if (error == 0 || error == -EINPROGRESS || error == -EINTR || error == -ECANCELED)
            return error;
        if (dial->tried == ASYNC_LOOKUP_MAX_ADDRESSES)
            relay_link_record_fault(dial->relay_link, &dial->target,
                                    "only its first 16 addresses are tried", error);
        if (dial->tried == dial->upstreams.count)
            return error;
        scope_close(&dial->fd);
    }
}

static int advance(struct dial *dial, int timeout_ms, int cancel)
{
    int64_t deadline_ms = timeout_ms < 0 ? INT64_MAX : clock_ms() + timeout_ms;
    if (dial->answer < 0) {
        int error = reach_upstream(dial, timeout_ms, cancel);
        if (!dial->target.is_proxied || error == -EINPROGRESS || error == -EINTR ||
            error == -ECANCELED)
            return error;
        if (error < 0) {
            relay_link_record_fault(dial->relay_link, &dial->target, "the proxy cannot be reached",
                                    error);
            return error;
        }
        dial->target.is_forwarded =
            dial->target.endpoint.port == PROXY_PLAIN_PORT && *dial->forwards;
        if (dial->target.is_forwarded)
            return 0;
        int answer = relay_link_tunnel(dial->relay_link, &dial->target, dial->fd);
        if (answer < 0)
            return answer;
        dial->answer = answer;
    }
    int events = await(dial->answer, POLLIN, clock_timeout(deadline_ms), cancel);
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
    if (dial->fd >= 0) {
        int domain = ip_domain(&dial->upstreams.at[dial->tried - 1].address);
        sock_local_endpoint(&(struct sock){dial->fd, .domain = domain}, &own);
    }
    return own;
}
