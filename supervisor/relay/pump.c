#include "supervisor/relay/pump.h"

#include "policy/base/clock.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    LEAST_TO_SPLICE = 16 << 10,
    FAIR_TURNS = 16, /* how many steps a connection takes while others may be waiting */
    BULK_SIZE = 8 << 20,
};

static struct pump_flow *opposite(struct pump *it, const struct pump_flow *flow)
{
    return &it->flows[flow->side == HTTP_CLIENT ? HTTP_SERVER : HTTP_CLIENT];
}

static bool has_backlog(const struct pump_flow *flow)
{
    return flow->piped || flow->sent < flow->queue.length;
}

static void tell_refusal(struct pump *it)
{
    struct pump_flow *down = &it->flows[HTTP_SERVER];
    size_t before = down->queue.length;
    inspect_add_refusal(it->inspect, &down->queue);
    down->has_ended = true;
    down->is_cut = down->queue.length == before;
    down->wait.events = 0;
    it->owes_refusal = false;
}

static void refuse(struct pump *it, const struct pump_flow *flow)
{
    struct pump_flow *up = &it->flows[HTTP_CLIENT];
    if (!it->is_refused)
        it->refused(it->context);
    it->is_refused = it->owes_refusal = up->has_ended = true;
    up->wait.events = 0;
    if (flow != up || !inspect_owes_answers(it->inspect))
        tell_refusal(it);
}

static void count_read(struct pump *it, const struct pump_flow *flow, ssize_t count)
{
    if (count > 0 && flow->side == HTTP_SERVER)
        it->received += (uint64_t)count;
    else if (count > 0)
        it->bulk_start = it->received;
}

/* Returns whether it moved anything. If not, a read says why: splice also stops at urgent data. */
static bool splice_in(struct pump *it, struct pump_flow *flow)
{
    uint64_t unseen = inspect_unseen(it->inspect, flow->side);
    if (unseen < LEAST_TO_SPLICE || flow->from->tls || flow->to->tls ||
        !pipes_borrow(&it->pumps->pipes, flow->pipe))
        return false;
    ssize_t count = splice(flow->from->fd, NULL, flow->pipe[1], NULL, MIN(unseen, INT_MAX),
                           SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
    if (count <= 0) {
        flow->is_cut |= count < 0 && errno != EAGAIN; /* a socket reports its error only once */
        pipes_return(&it->pumps->pipes, flow->pipe, true);
        return false;
    }
    flow->piped = (size_t)count;
    count_read(it, flow, count);
    inspect_skip(it->inspect, flow->side, flow->piped);
    return true;
}

static void take_in(struct pump *it, struct pump_flow *flow)
{
    if (splice_in(it, flow))
        return;
    char bytes[PUMP_READ_SIZE];
    short events = POLLIN;
    struct stream *from = flow->from;
    ssize_t count = from->tls ? tls_socket_read(from->tls, bytes, sizeof(bytes), &events)
                              : errno_of(read(from->fd, bytes, sizeof(bytes)));
    if (count == -EAGAIN) {
        flow->wait = (struct pollfd){from->fd, events};
        return;
    }
    count_read(it, flow, count);
    it->has_moved |= flow->side == HTTP_CLIENT;
    flow->has_ended = count <= 0;
    flow->is_cut |= count < 0;

    struct inspect *inspect = it->inspect;
    int result = 0;
    if (count > 0)
        result = inspect_feed(inspect, flow->side, bytes, (size_t)count, &flow->queue);
    else if (!flow->is_cut)
        result = inspect_end(inspect, flow->side, &flow->queue);
    if (result < 0)
        refuse(it, flow);
    it->is_terminating = result == INSPECT_TERMINATE;
}

static ssize_t write_backlog(struct pump *it, struct pump_flow *flow, short *events)
{
    struct stream *to = flow->to;
    ssize_t count;
    if (flow->piped) {
        count = errno_of(splice(flow->pipe[0], NULL, to->fd, NULL, flow->piped, SPLICE_F_NONBLOCK));
        if (count > 0 && (flow->piped -= (size_t)count) == 0)
            pipes_return(&it->pumps->pipes, flow->pipe, true);
        return count;
    }
    const char *bytes = flow->queue.data + flow->sent;
    size_t size = flow->queue.length - flow->sent;
    count = to->tls ? tls_socket_write(to->tls, bytes, size, events)
                    : errno_of(write(to->fd, bytes, size));
    if (count > 0 && (flow->sent += (size_t)count) == flow->queue.length) {
        buffer_truncate(&flow->queue, 0);
        flow->sent = 0;
    }
    return count;
}

/* The other direction goes on: what the failed side sent earlier may say why it closed. */
static void give_up_writing(struct pump *it, struct pump_flow *flow, ssize_t error)
{
    it->is_broken = true;
    opposite(it, flow)->is_cut |= error != -EPIPE;
    flow->is_done = true;
}

static void give_out(struct pump *it, struct pump_flow *flow)
{
    short events = POLLOUT;
    ssize_t count = write_backlog(it, flow, &events);
    if (count > 0 && flow->side == HTTP_CLIENT)
        it->sent += (uint64_t)count;
    if (count == -EAGAIN)
        flow->wait = (struct pollfd){flow->to->fd, events};
    else if (count <= 0)
        give_up_writing(it, flow, count);
    else if (flow->side == HTTP_CLIENT || !it->pumps->is_ending)
        it->has_moved = true;
}

static void pass_end(struct pump *it, struct pump_flow *flow)
{
    struct stream *to = flow->to;
    short events = POLLOUT;
    if (flow->is_cut) {
        it->is_broken = true;
        opposite(it, flow)->is_done = true;
    } else if (it->is_refused && flow->side == HTTP_CLIENT) {
        /* No FIN: the server might drop the earlier requests that it has yet to answer. */
    } else if (!to->tls) {
        shutdown(to->fd, SHUT_WR);
    } else if (tls_socket_shutdown(to->tls, &events) == -EAGAIN) {
        flow->wait = (struct pollfd){to->fd, events};
        return;
    }
    flow->is_done = true;
    if (flow->side == HTTP_CLIENT && !flow->is_cut) {
        it->has_uploaded = true;
        it->uploaded(it->context);
    }
}

static bool is_idle(const struct pump *it, const struct pump_flow *flow)
{
    return flow->is_done ||
           (!has_backlog(flow) && !flow->has_ended && inspect_is_paused(it->inspect, flow->side));
}

static void step(struct pump *it, struct pump_flow *flow)
{
    if (is_idle(it, flow) || flow->wait.events || it->is_terminating)
        return;
    if (!has_backlog(flow) && !flow->has_ended)
        take_in(it, flow);
    if (it->owes_refusal && flow->side == HTTP_SERVER && !inspect_owes_answers(it->inspect))
        tell_refusal(it);
    if (has_backlog(flow))
        give_out(it, flow);
    if (flow->is_done || has_backlog(flow) || flow->wait.events)
        return;
    if (flow->has_ended)
        pass_end(it, flow);
    else if (!flow->from->tls) /* TLS may have buffered bytes that poll cannot see */
        flow->wait = (struct pollfd){flow->from->fd, POLLIN};
}

/* The client's own keep-alive probes reach only the relay. */
static void keep_alive(struct pump *it)
{
    int fd = it->server->fd;
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    it->keeps_alive = true;
}

static int queued_bytes(int fd, unsigned long request)
{
    int count;
    return ioctl(fd, request, &count) < 0 ? 0 : count;
}

static bool has_hung_up(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd}, 1, timeout_ms) > 0;
}

/* Whether a reset now would lose bytes that the server could still take. */
static bool owes_server(const struct pump *it, int unsent)
{
    const struct pump_flow *up = &it->flows[HTTP_CLIENT];
    if (it->has_uploaded || has_hung_up(it->server->fd, 0))
        return false;
    return unsent || (!up->is_done && (has_backlog(up) ||
                                       (!up->has_ended && queued_bytes(it->client->fd, SIOCINQ))));
}

static bool has_timed_out(struct pump *it)
{
    if (it->has_given_up || (it->pumps->is_ending && it->has_uploaded))
        return true;
    int unsent = queued_bytes(it->server->fd, SIOCOUTQNSD);
    bool owes = owes_server(it, unsent);
    int64_t now = clock_ms(), deadline = it->pumps->deadline_ms;
    if (!it->still_since_ms || it->has_moved || it->last_unsent != unsent)
        it->still_since_ms = now;
    it->has_moved = false;
    it->last_unsent = unsent;

    int limit = it->pumps->is_ending ? ENDING_TIMEOUT_MS : FAILED_TIMEOUT_MS;
    if (owes)
        limit = UPLOAD_TIMEOUT_SECONDS * 1000;
    bool has_run_out = now - it->still_since_ms >= limit || (deadline && now >= deadline);
    it->has_given_up = has_run_out && owes;
    return has_run_out;
}

/*
 * Waits briefly, for a connection that is closing. A server may stop reading until its answers have
 * been read, so those that can no longer reach the client are read and thrown away.
 */
static void wait_briefly(struct pump *it, struct pollfd first, struct pollfd second)
{
    bool discards = it->flows[HTTP_SERVER].is_done && !it->is_server_drained;
    struct pollfd waits[] = {first, second, {discards ? it->server->fd : -1, POLLIN}};
    (void)workers_step_aside(&it->pumps->workers);
    if (poll(waits, COUNT_OF(waits), CHECK_MS) > 0 && waits[2].revents) {
        char bytes[PUMP_READ_SIZE];
        int count = errno_of(read(it->server->fd, bytes, sizeof(bytes)));
        count_read(it, &it->flows[HTTP_SERVER], count);
        it->is_server_drained = count <= 0 && count != -EAGAIN;
    }
}

/* A reset throws away what the kernel has not yet sent. */
static void await_sending(struct pump *it, int fd)
{
    while (queued_bytes(fd, SIOCOUTQNSD) && !has_hung_up(fd, 0) && !has_timed_out(it))
        wait_briefly(it, (struct pollfd){fd}, (struct pollfd){-1});
}

/*
 * Throws away what a refused client still sends. Closing now would reset the connection, and a
 * client that is uploading would report its failed write and never read the refusal.
 */
static void discard_upload(struct pump *it)
{
    int64_t deadline = clock_ms() + (int64_t)DISCARD_TIMEOUT_SECONDS * 1000;
    shutdown(it->server->fd, SHUT_WR);
    it->is_server_drained = true;
    while (!has_timed_out(it) && clock_ms() < deadline) {
        char bytes[PUMP_READ_SIZE];
        int count = errno_of(read(it->client->fd, bytes, sizeof(bytes)));
        if (count <= 0 && count != -EAGAIN)
            return;
        it->has_moved = count > 0;
        wait_briefly(it, (struct pollfd){it->client->fd, POLLIN}, (struct pollfd){-1});
    }
}

static enum pump_end conclude(struct pump *it)
{
    if (!it->is_broken && it->flows[HTTP_CLIENT].is_done && it->flows[HTTP_SERVER].is_done) {
        if (it->is_refused)
            discard_upload(it);
        return PUMP_CLOSED;
    }
    it->flows[HTTP_SERVER].is_done = true;
    await_sending(it, it->server->fd);
    await_sending(it, it->client->fd);
    return it->has_given_up ? PUMP_GAVE_UP : PUMP_BROKEN;
}

/* Says what each flow waits for, and returns whether one can step without waiting. */
static bool list_waits(const struct pump *it, struct pollfd waits[static 2])
{
    bool can_step = false;
    for (size_t i = 0; i < COUNT_OF(it->flows); i++) {
        const struct pump_flow *flow = &it->flows[i];
        bool is_active = !is_idle(it, flow);
        waits[i] = is_active && flow->wait.events ? flow->wait : (struct pollfd){-1};
        can_step |= is_active && !flow->wait.events;
    }
    return can_step;
}

/* Gives up the thread. A flow that still has work waits for POLLOUT, so it is soon served again. */
static enum pump_end leave_thread(struct pump *it, struct pollfd waits[static 2])
{
    if (!it->keeps_alive)
        keep_alive(it);
    for (size_t i = 0; i < COUNT_OF(it->flows); i++) {
        struct pump_flow *flow = &it->flows[i];
        if (!is_idle(it, flow) && !flow->wait.events)
            waits[i] = (struct pollfd){flow->to->fd, POLLOUT};
        if (!has_backlog(flow))
            buffer_free(&flow->queue);
    }
    return PUMP_WAITING;
}

/* A connection that is closing keeps its thread, which enforces the timeouts. */
static bool is_closing(const struct pump *it)
{
    return it->is_broken || (it->is_refused && !it->owes_refusal) || it->pumps->is_ending;
}

/*
 * Waking for every packet costs more than moving it. So once a server has sent BULK_SIZE with no
 * word from the client, its socket counts as readable only with a pipeful, or after BATCH_MS.
 */
static void choose_batching(struct pump *it, bool may_batch)
{
    bool batches = may_batch && it->received - it->bulk_start >= BULK_SIZE &&
                   inspect_unseen(it->inspect, HTTP_SERVER) >= PIPES_SIZE;
    int least = batches ? PIPES_SIZE : 1;
    if (batches != it->batches)
        setsockopt(it->server->fd, SOL_SOCKET, SO_RCVLOWAT, &least, sizeof(least));
    it->batches = batches;
}

enum pump_end pump_run(struct pump *it, struct pollfd waits[static 2])
{
    for (uint64_t turn = 0; !it->is_terminating; turn++) {
        bool can_step = list_waits(it, waits);
        bool is_waiting = waits[0].fd >= 0 || waits[1].fd >= 0;
        bool closes = is_closing(it);
        bool may_stay = !closes && it->pumps->workers.pool.idle > 0;
        choose_batching(it, may_stay);
        if ((!can_step && !is_waiting) || (closes && has_timed_out(it)))
            return conclude(it);
        if (!closes && !may_stay && turn >= FAIR_TURNS)
            return leave_thread(it, waits);

        int patience = !may_stay || can_step ? 0 : it->batches ? BATCH_MS : STAY_MS;
        int ready = is_waiting ? poll(waits, 2, patience) : 0;
        if (ready <= 0 && !can_step && it->batches) {
            it->bulk_start = it->received;
            continue;
        }
        if (ready <= 0 && !can_step && !closes)
            return leave_thread(it, waits);
        if (ready <= 0 && !can_step)
            wait_briefly(it, waits[0], waits[1]);
        for (size_t i = 0; i < COUNT_OF(it->flows); i++) {
            if (waits[i].revents)
                it->flows[i].wait.events = 0;
        }
        step(it, &it->flows[HTTP_CLIENT]);
        step(it, &it->flows[HTTP_SERVER]);
    }
    return PUMP_TERMINATE;
}

static struct pump_flow flow_between(enum http_side side, struct stream *from, struct stream *to)
{
    return (struct pump_flow){side, from, to, {-1, -1}, .wait = {from->fd, from->tls ? 0 : POLLIN}};
}

void pump_prepare(struct pump *it)
{
    it->flows[HTTP_CLIENT] = flow_between(HTTP_CLIENT, it->client, it->server);
    it->flows[HTTP_SERVER] = flow_between(HTTP_SERVER, it->server, it->client);
    it->is_terminating = false;
}

void pump_clear(struct pump *it)
{
    for (size_t i = 0; i < COUNT_OF(it->flows); i++) {
        pipes_return(&it->pumps->pipes, it->flows[i].pipe, false);
        buffer_free(&it->flows[i].queue);
    }
}
