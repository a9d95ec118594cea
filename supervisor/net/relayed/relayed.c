#include "supervisor/net/relayed/relayed.h"

#include "supervisor/net/relayed/dial.h"
#include "supervisor/net/relayed/listeners.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/state.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* A non-blocking connect is held this long, since a server nearby then needs no gate. */
    GRACE_MS = 1,
};

struct relayed {
    struct referee *referee;
    struct doors doors;
    struct watch guises;
    atomic_bool forwards;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned pending_count;
    int cancel; /* readable once the run has ended */
};

/* What a relayed socket seems to be. */
struct guise {
    struct endpoint peer;
    struct endpoint own; /* with port 0 where the socket's real one will do */
    bool is_connected;
};

struct attempt {
    struct relayed *relayed;
    struct dial dial;
    int timeout_ms;
    ino_t inode;
    bool has_own_port;      /* the client bound one */
    struct endpoint client; /* its real one, once it is connecting */
    struct door door;
};

struct knock {
    int fd;
    struct address address;
};

struct relayed *relayed_new(struct session *session)
{
    struct relayed *relayed = NEW(struct relayed);
    relayed->referee = referee_new(session);
    relayed->guises = WATCH_EMPTY;
    relayed->cancel = -1;
    pthread_mutex_init(&relayed->doors.lock, NULL);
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
    return referee_drain(relayed->referee, wake, deadline, may_notify);
}

void relayed_free(struct relayed *relayed)
{
    cancel_pending(relayed);
    referee_free(relayed->referee);
    doors_clear(&relayed->doors);
    watch_clear(&relayed->guises);
    scope_close(&relayed->cancel);
    free(relayed);
}

static void free_attempt(struct attempt **attempt)
{
    if (!*attempt)
        return;
    dial_release(&(*attempt)->dial);
    door_close(&(*attempt)->door);
    free(*attempt);
}

/* With `fd`, makes the record if there is none. */
static int disguise(const struct attempt *attempt, int fd, bool is_connected)
{
    struct guise guise = {attempt->dial.target.endpoint, dial_own_endpoint(&attempt->dial),
                          is_connected};
    if (ip_is_v4(&guise.own.address) != ip_is_v4(&guise.peer.address))
        guise.own.port = 0;
    else if (attempt->has_own_port)
        guise.own.port = attempt->client.port;

    struct watch *guises = &attempt->relayed->guises;
    LOCKED(&guises->lock);
    void *record = watch_find(guises, attempt->inode);
    int error = fd < 0 ? 0 : watch_add(guises, fd, attempt->inode, sizeof(guise), &record);
    if (record)
        *(struct guise *)record = guise;
    return error;
}

static long try_knock(void *argument)
{
    const struct knock *knock = argument;
    return errno_of(connect(knock->fd, &knock->address.any, knock->address.length));
}

static long knock(struct call *call, const struct sock *sock, const struct endpoint *at)
{
    struct knock knock = {sock->fd, address_of(at, sock->domain)};
    return sock_block(call, sock, SO_SNDTIMEO, try_knock, &knock);
}

/* Port 0 refuses every connection, and a socket that is in use answers for itself before that. */
static long knock_on_nothing(struct call *call, const struct sock *sock,
                             const struct endpoint *like)
{
    return knock(call, sock, &(struct endpoint){ip_loopback_like(&like->address)});
}

static void hang_up(const struct sock *sock)
{
    (void)connect(sock->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

static int hand_over(struct attempt *attempt, int near)
{
    AUTO_FD int fd = near;
    struct dial *dial = &attempt->dial;
    return near < 0 ? near : referee_carry(dial->referee, &dial->target, dial->fd, fd);
}

static long connect_now(struct call *call, const struct sock *sock, struct attempt *attempt)
{
    struct doors *doors = &attempt->relayed->doors;
    int error = doors_take(doors, &attempt->dial.target.endpoint.address, &attempt->door);
    if (error < 0)
        return error;
    long result = knock(call, sock, &attempt->door.endpoint);
    if (result != 0 && result != -EINPROGRESS)
        return result;

    if ((error = sock_local_endpoint(sock, &attempt->client)) < 0 ||
        (error = caps_check_watch(call, disguise(attempt, sock->fd, true))) < 0 ||
        (error = hand_over(attempt, door_admit(&attempt->door, &attempt->client))) < 0) {
        hang_up(sock);
        return error;
    }
    doors_put_back(doors, &attempt->door);
    return result;
}

static void count_out(struct relayed *relayed)
{
    LOCKED(&relayed->lock);
    relayed->pending_count--;
    pthread_cond_signal(&relayed->changed);
}

static int count_in(struct call *call, struct relayed *relayed)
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
    struct attempt *attempt = argument;
    struct relayed *relayed = attempt->relayed;
    int error;
    while ((error = dial_advance(&attempt->dial, -1, relayed->cancel)) == -EINTR)
        continue;
    if (error == 0) {
        disguise(attempt, -1, true);
        if ((error = hand_over(attempt, door_admit_at_gate(&attempt->door, &attempt->client))) < 0)
            disguise(attempt, -1, false);
    }
    if (error == -EMFILE)
        referee_record_fault(relayed->referee, &attempt->dial.target, CAPS_NO_DESCRIPTORS, error);
    free_attempt(&attempt);
    count_out(relayed);
    return NULL;
}

static long knock_without_waiting(struct call *call, const struct sock *sock,
                                  const struct endpoint *at)
{
    int flags = fcntl(sock->fd, F_GETFL);
    if (flags & O_NONBLOCK)
        return knock(call, sock, at);
    fcntl(sock->fd, F_SETFL, flags | O_NONBLOCK);
    long result = knock(call, sock, at);
    fcntl(sock->fd, F_SETFL, flags);
    return result;
}

/* Leaves the client connecting, and returns -EINPROGRESS. Takes the attempt then. */
static long connect_later(struct call *call, const struct sock *sock, struct attempt **owner)
{
    struct attempt *attempt = *owner;
    int error = door_make_gate(&attempt->dial.target.endpoint.address, &attempt->door);
    if (error < 0)
        return error;
    long result = knock_without_waiting(call, sock, &attempt->door.endpoint);
    if (result != -EINPROGRESS)
        return result;

    if ((error = sock_local_endpoint(sock, &attempt->client)) == 0 &&
        (error = caps_check_watch(call, disguise(attempt, sock->fd, false))) == 0 &&
        (error = count_in(call, attempt->relayed)) == 0) {
        if (thread_start(finish_later, attempt) == 0) {
            *owner = NULL;
            return -EINPROGRESS;
        }
        count_out(attempt->relayed);
        caps_record(call->session, report_actor(call), NULL,
                    "the supervisor cannot start another thread (ulimit -u)");
    }
    hang_up(sock);
    return error ?: -ENOBUFS;
}

static long advance(void *argument)
{
    struct attempt *attempt = argument;
    return dial_advance(&attempt->dial, attempt->timeout_ms, -1);
}

static long await_server(struct call *call, const struct sock *sock, struct attempt *attempt)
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

static struct attempt *new_attempt(struct call *call, struct sock *sock, const struct route *route)
{
    struct endpoint bound = {0};
    sock_local_endpoint(sock, &bound);
    const struct detour *detour = &route->detour;
    struct attempt *attempt = NEW(struct attempt);
    attempt->relayed = call->session->net->relayed;
    attempt->inode = sock_inode(sock);
    attempt->has_own_port = bound.port != 0;
    attempt->door = DOOR_NONE;

    struct dial *dial = &attempt->dial;
    dial->referee = attempt->relayed->referee;
    dial->forwards = &attempt->relayed->forwards;
    dial->hops = detour->hops;
    dial->source = bound.address;
    dial->fd = dial->answer = -1;

    struct link_target *target = &dial->target;
    target->endpoint = detour->asked;
    target->checks_names = detour->checks_names;
    target->is_proxied = detour->is_proxied;
    if (route->host && !domain_normalize(route->host, target->host))
        target->host[0] = '\0';
    struct actor actor = report_actor(call);
    target->pid = actor.pid;
    snprintf(target->exe, sizeof(target->exe), "%s", actor.exe ?: "");
    return attempt;
}

static long connect_by_relay(struct call *call, struct sock *sock, const struct route *route)
{
    if (sock_tcp_state(sock) != TCP_CLOSE)
        return knock_on_nothing(call, sock, &route->detour.asked);

    CLEANUP(free_attempt) struct attempt *attempt = new_attempt(call, sock, route);
    long result = referee_check(attempt->dial.referee, &attempt->dial.target);
    if (result == 0)
        result = await_server(call, sock, attempt);
    if (result == 0)
        return connect_now(call, sock, attempt);
    if (result == -ECONNREFUSED && !sock_is_blocking(sock))
        return knock_on_nothing(call, sock, &route->detour.asked);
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
    if (relayed->guises.count == 0 || sock->kind != SOCK_KIND_TCP)
        return;
    ino_t inode = sock_inode(sock);
    LOCKED(&relayed->guises.lock);
    struct guise *guise = watch_find(&relayed->guises, inode);
    if (guise)
        *guise = (struct guise){0};
}

static struct guise find_guise(struct relayed *relayed, ino_t inode)
{
    LOCKED(&relayed->guises.lock);
    const struct guise *guise = watch_find(&relayed->guises, inode);
    return guise ? *guise : (struct guise){0};
}

long relayed_tell_address(struct call *call, bool of_peer)
{
    struct relayed *relayed = call->session->net->relayed;
    AUTO_SOCK struct sock sock = SOCK_NONE;
    if (relayed->guises.count == 0 || sock_take(call, &sock) < 0 || sock.kind != SOCK_KIND_TCP)
        return CALL_CONTINUE;
    struct guise guise = find_guise(relayed, sock_inode(&sock));
    const struct endpoint *endpoint = of_peer ? &guise.peer : &guise.own;
    if (endpoint->port == 0 || (of_peer && !guise.is_connected) || call_confirm(call) < 0)
        return CALL_CONTINUE;

    /* Once it is closed, the kernel's answer is the right one again. */
    if (sock.fd >= 0 && sock_tcp_state(&sock) == TCP_CLOSE && (of_peer || !guise.is_connected))
        return CALL_CONTINUE;
    struct address address = address_of(endpoint, sock.domain);
    return sock_write_address(call, &address, call->args[1], call->args[2]);
}

long net_getsockname(struct call *call)
{
    return relayed_tell_address(call, false);
}
