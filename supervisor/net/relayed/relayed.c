#include "supervisor/net/relayed/relayed.h"

#include "policy/verdict/requests.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/relayed/dial.h"
#include "supervisor/net/relayed/listeners.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/shared.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* A non-blocking connect waits this long, so that a nearby server needs no silent listener. */
    GRACE_MS = 1,
};

struct relayed {
    const struct session *session;
    struct relay_link *relay_link;
    struct listener_pool pool;
    struct watch_table reported;
    atomic_bool forwards;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned pending_count;
    int cancel; /* readable once the run has ended */
};

/* What getpeername and getsockname report for a relayed socket. */
struct reported_addresses {
    struct endpoint peer;
    struct endpoint own; /* with port 0 where the socket's real one will do */
    bool is_connected;
};

struct relayed_attempt {
    struct relayed *relayed;
    struct dial dial;
    int timeout_ms;
    ino_t inode;
    bool has_own_port;      /* the client bound one */
    struct endpoint client; /* its real one, once it is connecting */
    struct loopback_listener listener;
};

struct relayed *relayed_new(struct session *session)
{
    struct relayed *relayed = NEW(struct relayed);
    relayed->session = session;
    relayed->relay_link = relay_link_new(session);
    relayed->reported = WATCH_EMPTY;
    relayed->cancel = -1;
    pthread_mutex_init(&relayed->pool.lock, NULL);
    pthread_mutex_init(&relayed->lock, NULL);
    pthread_cond_init(&relayed->changed, NULL);
    return relayed;
}

static void cancel_pending(struct relayed *relayed)
{
    LOCKED(&relayed->lock);
    if (relayed->pending_count)
        eventfd_write(relayed->cancel, 1);
    while (relayed->pending_count)
        pthread_cond_wait(&relayed->changed, &relayed->lock);
}

bool relayed_drain(struct relayed *relayed, int wake, int64_t deadline, bool may_notify)
{
    cancel_pending(relayed);
    return relay_link_drain(relayed->relay_link, wake, deadline, may_notify);
}

void relayed_free(struct relayed *relayed)
{
    cancel_pending(relayed);
    relay_link_free(relayed->relay_link);
    listener_pool_clear(&relayed->pool);
    watch_clear(&relayed->reported);
    scope_close(&relayed->cancel);
    free(relayed);
}

static void free_attempt(struct relayed_attempt **attempt)
{
    if (!*attempt)
        return;
    dial_release(&(*attempt)->dial);
    scope_close(&(*attempt)->listener.fd);
    free(*attempt);
}

/* Updates the socket's record. Unless `fd` is -1, makes one if there is none. */
static int set_reported_addresses(const struct relayed_attempt *attempt, int fd, bool is_connected)
{
    struct reported_addresses addresses = {attempt->dial.target.endpoint,
                                           dial_own_endpoint(&attempt->dial), is_connected};
    if (ip_is_v4(&addresses.own.address) != ip_is_v4(&addresses.peer.address))
        addresses.own.port = 0;
    else if (attempt->has_own_port)
        addresses.own.port = attempt->client.port;

    struct watch_table *reported = &attempt->relayed->reported;
    LOCKED(&reported->lock);
    void *record = watch_find(reported, attempt->inode);
    int error = fd < 0 ? 0 : watch_add(reported, fd, attempt->inode, sizeof(addresses), &record);
    if (record)
        *(struct reported_addresses *)record = addresses;
    return error;
}

static long connect_client(struct call *call, const struct sock *sock, const struct endpoint *at)
{
    struct address address = address_of(at, sock->domain);
    return sock_connect(call, sock, &address);
}

/* Port 0 refuses every connection. A socket that is in use gives EISCONN or EALREADY instead. */
static long connect_to_port_0(struct call *call, const struct sock *sock,
                              const struct endpoint *like)
{
    return connect_client(call, sock, &(struct endpoint){ip_loopback_like(&like->address)});
}

/* A made-up address does not show the rules of the real one. */
static bool has_reached_rules(const struct policy *policy, const struct link_target *target)
{
    char address[INET6_ADDRSTRLEN];
    struct request_place place = {.port = target->endpoint.port,
                                  .server = target->host,
                                  .address = ip_format(&target->reached, address)};
    return !ip_equal(&target->reached, &target->endpoint.address) &&
           !verdict_unseen(policy, &place).allow;
}

static int hand_over(struct relayed_attempt *attempt, int near)
{
    AUTO_FD int fd = near;
    struct dial *dial = &attempt->dial;
    dial->target.reached = dial->target.is_proxied ? dial->target.endpoint.address
                                                   : dial->upstreams.at[dial->tried - 1].address;
    dial->target.is_restricted |=
        has_reached_rules(attempt->relayed->session->policy, &dial->target);
    return near < 0 ? near : relay_link_carry(dial->relay_link, &dial->target, dial->fd, fd);
}

static long connect_now(struct call *call, const struct sock *sock, struct relayed_attempt *attempt)
{
    struct listener_pool *pool = &attempt->relayed->pool;
    int error =
        listener_pool_take(pool, &attempt->dial.target.endpoint.address, &attempt->listener);
    if (error < 0)
        return error;
    long result = connect_client(call, sock, &attempt->listener.endpoint);
    if (result != 0 && result != -EINPROGRESS)
        return result;

    if ((error = sock_local_endpoint(sock, &attempt->client)) < 0 ||
        (error = caps_check_watch(call, set_reported_addresses(attempt, sock->fd, true))) < 0 ||
        (error = hand_over(attempt, listener_accept(&attempt->listener, &attempt->client))) < 0) {
        sock_disconnect(sock);
        return error;
    }
    listener_pool_put_back(pool, &attempt->listener);
    return result;
}

static void remove_pending(struct relayed *relayed)
{
    LOCKED(&relayed->lock);
    relayed->pending_count--;
    pthread_cond_signal(&relayed->changed);
}

static int add_pending(struct call *call, struct relayed *relayed)
{
    LOCKED(&relayed->lock);
    if (relayed->pending_count == RELAYED_MAX_PENDING) {
        caps_record(call->session, report_actor(call), NULL,
                    "the run can have %d relayed connects in progress", RELAYED_MAX_PENDING);
        return -ENOBUFS;
    }
    if (relayed->cancel < 0 && (relayed->cancel = eventfd(0, EFD_CLOEXEC)) < 0)
        return last_error();
    relayed->pending_count++;
    return 0;
}

/* Holds no descriptor for the client's socket, which its owner must be able to close. */
static void *finish_later(void *argument)
{
    struct relayed_attempt *attempt = argument;
    struct relayed *relayed = attempt->relayed;
    int error;
    while ((error = dial_advance(&attempt->dial, -1, relayed->cancel)) == -EINTR)
        continue;
    if (error == 0) {
        set_reported_addresses(attempt, -1, true);
        if ((error = hand_over(attempt,
                               listener_accept_silent(&attempt->listener, &attempt->client))) < 0)
            set_reported_addresses(attempt, -1, false);
    }
    if (error == -EMFILE)
        relay_link_record_fault(relayed->relay_link, &attempt->dial.target, CAPS_NO_DESCRIPTORS,
                                error);
    free_attempt(&attempt);
    remove_pending(relayed);
    return NULL;
}

static long connect_without_waiting(struct call *call, const struct sock *sock,
                                    const struct endpoint *at)
{
    int flags = fcntl(sock->fd, F_GETFL);
    if (flags & O_NONBLOCK)
        return connect_client(call, sock, at);
    fcntl(sock->fd, F_SETFL, flags | O_NONBLOCK);
    long result = connect_client(call, sock, at);
    fcntl(sock->fd, F_SETFL, flags);
    return result;
}

/* Leaves the client connecting, and returns -EINPROGRESS. A thread then owns the attempt. */
static long connect_later(struct call *call, const struct sock *sock,
                          struct relayed_attempt **owner)
{
    struct relayed_attempt *attempt = *owner;
    int error = listener_open(&attempt->dial.target.endpoint.address, true, &attempt->listener);
    if (error < 0)
        return error;
    long result = connect_without_waiting(call, sock, &attempt->listener.endpoint);
    if (result != -EINPROGRESS)
        return result;

    if ((error = sock_local_endpoint(sock, &attempt->client)) == 0 &&
        (error = caps_check_watch(call, set_reported_addresses(attempt, sock->fd, false))) == 0 &&
        (error = add_pending(call, attempt->relayed)) == 0) {
        if (thread_start(finish_later, attempt) == 0) {
            *owner = NULL;
            return -EINPROGRESS;
        }
        remove_pending(attempt->relayed);
        caps_record(call->session, report_actor(call), NULL,
                    "the supervisor cannot start another thread (ulimit -u)");
    }
    sock_disconnect(sock);
    return error ?: -ENOBUFS;
}

static long advance(void *argument)
{
    struct relayed_attempt *attempt = argument;
    return dial_advance(&attempt->dial, attempt->timeout_ms, -1);
}

static long await_server(struct call *call, const struct sock *sock,
                         struct relayed_attempt *attempt)
{
    long result = dial_advance(&attempt->dial, GRACE_MS, -1);
    if ((result != -EINPROGRESS && result != -EINTR) || !sock_is_blocking(sock))
        return result == -EINTR ? -EINPROGRESS : result;

    struct timeval limit = {0};
    getsockopt(sock->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){sizeof(limit)});
    long milliseconds = MIN(limit.tv_sec, INT_MAX / 1000 - 1) * 1000 + (limit.tv_usec + 999) / 1000;
    attempt->timeout_ms = (int)milliseconds ?: -1;
    return sock_block(call, sock, SO_SNDTIMEO, advance, attempt);
}

static struct relayed_attempt *new_attempt(struct call *call, struct sock *sock,
                                           const struct route *route)
{
    struct endpoint bound = {0};
    sock_local_endpoint(sock, &bound);
    struct relayed_attempt *attempt = NEW(struct relayed_attempt);
    attempt->relayed = call->session->net->relayed;
    attempt->inode = sock_inode(sock);
    attempt->has_own_port = bound.port != 0;
    attempt->listener = LISTENER_NONE;

    struct dial *dial = &attempt->dial;
    dial->relay_link = attempt->relayed->relay_link;
    dial->forwards = &attempt->relayed->forwards;
    dial->upstreams = route->plan.upstreams;
    dial->source = bound.address;
    dial->fd = dial->answer = -1;

    struct link_target *target = &dial->target;
    target->endpoint = route->plan.asked;
    target->is_listed = route->destination.is_listed;
    target->checks_names = route->destination.checks_names;
    target->is_proxied = route->plan.is_proxied;
    target->is_own_proxy = proxy_is_own(call->session, &target->endpoint);
    target->is_logged = call->session->options->audit_path != NULL;
    target->has_request_rules = verdict_has_request_rules(call->session->policy);
    target->is_restricted = route->destination.is_restricted;
    if (route->destination.host && !domain_normalize(route->destination.host, target->host))
        target->host[0] = '\0';
    struct actor actor = report_actor(call);
    target->pid = actor.pid;
    snprintf(target->exe, sizeof(target->exe), "%s", actor.exe ?: "");
    return attempt;
}

static long connect_by_relay(struct call *call, struct sock *sock, const struct route *route)
{
    if (sock_tcp_state(sock) != TCP_CLOSE)
        return connect_to_port_0(call, sock, &route->plan.asked);

    CLEANUP(free_attempt) struct relayed_attempt *attempt = new_attempt(call, sock, route);
    long result = relay_link_check(attempt->dial.relay_link, &attempt->dial.target);
    if (result == 0)
        result = await_server(call, sock, attempt);
    if (result == 0)
        return connect_now(call, sock, attempt);
    if (result == -ECONNREFUSED && !sock_is_blocking(sock))
        return connect_to_port_0(call, sock, &route->plan.asked);
    if (result != -EINPROGRESS && result != -EINTR && result != CALL_INTERRUPTED)
        return result;

    /* A connect that a signal or a time limit cut short goes on, as a non-blocking one does. */
    long started = connect_later(call, sock, &attempt);
    return started == -EINPROGRESS ? result : started;
}

long relayed_connect(struct call *call, struct sock *sock, const struct route *route)
{
    return caps_check_descriptors(call, connect_by_relay(call, sock, route));
}

void relayed_forget(struct relayed *relayed, struct sock *sock)
{
    if (relayed->reported.count == 0 || sock->kind != SOCK_KIND_TCP)
        return;
    ino_t inode = sock_inode(sock);
    LOCKED(&relayed->reported.lock);
    struct reported_addresses *addresses = watch_find(&relayed->reported, inode);
    if (addresses)
        *addresses = (struct reported_addresses){0};
}

bool relayed_is_in_use(const struct relayed *relayed)
{
    return relayed->reported.count > 0;
}

bool relayed_find_address(struct relayed *relayed, struct sock *sock, bool of_peer,
                          struct endpoint *endpoint)
{
    ino_t inode = sock_inode(sock);
    LOCKED(&relayed->reported.lock);
    const struct reported_addresses *addresses = watch_find(&relayed->reported, inode);
    if (!addresses || (of_peer && !addresses->is_connected))
        return false;
    *endpoint = of_peer ? addresses->peer : addresses->own;
    /* Once the socket is closed, the kernel's answer is the right one again. */
    bool is_closed = sock->fd >= 0 && sock_tcp_state(sock) == TCP_CLOSE;
    return endpoint->port && !(is_closed && (of_peer || !addresses->is_connected));
}
