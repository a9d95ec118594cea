#include "supervisor/net/no_getfd/kernel_send.h"

#include "policy/base/clock.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/shared.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    /* Far more CPU time, in 10 ms ticks, than a continued call needs to look up its descriptor. */
    SURELY_PAST_TICKS = 3,
    PATIENCE_MS = 5000,
    POLL_MICROSECONDS = 200,
    DATAGRAM_PATIENCE_MS = 100,
};

struct sender {
    struct call call; /* only for call_confirm */
    long answered_at; /* its CPU time when it was first seen to have been answered, or -1 */
};

struct kernel_send {
    struct watch_table datagrams; /* its lock covers the rest */
    struct sender senders[KERNEL_SEND_MAX_SENDERS];
    size_t sender_count;
    _Atomic int64_t admitted_ms;
};

struct kernel_send *kernel_send_new(void)
{
    struct kernel_send *kernel_send = NEW(struct kernel_send);
    kernel_send->datagrams = WATCH_EMPTY;
    return kernel_send;
}

void kernel_send_free(struct kernel_send *kernel_send)
{
    if (kernel_send)
        watch_clear(&kernel_send->datagrams);
    free(kernel_send);
}

/* A thread's state letter and its processor time in ticks. */
static int read_progress(const struct host *host, pid_t tid, char *state, long *ticks)
{
    char text[1024];
    snprintf(text, sizeof(text), "%d/task/%d/stat", tid, tid);
    AUTO_FD int fd = openat(host->proc_fd, text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (length < 0)
        return last_error();
    text[length] = '\0';

    char *at = strrchr(text, ')');
    if (!at || !at[1] || !at[2])
        return -EIO;
    *state = at[2];
    for (int field = 2; at && field < 14; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return -EIO;
    *ticks = strtol(at, &at, 10);
    *ticks += strtol(at, NULL, 10);
    return 0;
}

/*
 * Between its answer and the descriptor lookup, a thread never sleeps interruptibly or runs long.
 */
static bool is_past_lookup(struct sender *sender)
{
    if (sender->answered_at < 0 && call_confirm(&sender->call) == 0)
        return false;

    char state = 'R';
    long ticks = 0;
    int error = read_progress(sender->call.session->host, sender->call.tid, &state, &ticks);
    if (error < 0)
        return error == -ENOENT || error == -ESRCH;
    if (sender->answered_at < 0)
        sender->answered_at = ticks;
    return strchr("STZX", state) || ticks - sender->answered_at >= SURELY_PAST_TICKS;
}

/* A thread that is making a new call has finished its last one. */
static void forget_senders(struct kernel_send *kernel_send, pid_t calling, bool look_at_others)
{
    for (size_t i = kernel_send->sender_count; i-- > 0;) {
        struct sender *sender = &kernel_send->senders[i];
        if (sender->call.tid == calling || (look_at_others && is_past_lookup(sender)))
            *sender = kernel_send->senders[--kernel_send->sender_count];
    }
}

static bool try_to_let_through(struct kernel_send *kernel_send, const struct call *call)
{
    LOCKED(&kernel_send->datagrams.lock);
    forget_senders(kernel_send, call->tid, kernel_send->sender_count == KERNEL_SEND_MAX_SENDERS);
    watch_sweep(&kernel_send->datagrams);
    if (kernel_send->datagrams.count || kernel_send->sender_count == KERNEL_SEND_MAX_SENDERS)
        return false;

    struct sender *sender = &kernel_send->senders[kernel_send->sender_count++];
    *sender = (struct sender){*call, -1};
    sender->call.caller = NULL;
    return true;
}

long kernel_send_answer(struct call *call)
{
    struct net *net = call->session->net;
    /* A new datagram socket most likely belongs to a DNS lookup, and will soon be closed. */
    int64_t deadline = net->kernel_send->admitted_ms + DATAGRAM_PATIENCE_MS;
    for (bool is_first = true; !try_to_let_through(net->kernel_send, call); is_first = false) {
        if (!is_first && clock_ms() >= deadline)
            return sock_refuse(call, "sendmsg",
                               "this host refuses pidfd_getfd, which a program with threads needs "
                               "for this call while the run has a datagram socket open, or "
                               "1,024 threads in the call");
        if (!is_first)
            usleep(10 * POLL_MICROSECONDS);
        socket_cache_reap(net->socket_cache);
    }
    return CALL_CONTINUE;
}

int kernel_send_admit(struct kernel_send *kernel_send, struct call *call, struct sock *sock)
{
    if (sock->kind != SOCK_KIND_UDP && sock->kind != SOCK_KIND_UNIX_DATAGRAM &&
        sock->kind != SOCK_KIND_OTHER)
        return 0;

    /*
     * Once the socket is recorded no further send continues, so the list of senders only shrinks.
     */
    pthread_mutex_lock(&kernel_send->datagrams.lock);
    void *record;
    int error = watch_add(&kernel_send->datagrams, sock->fd, sock_inode(sock), 0, &record);
    if (call)
        caps_check_watch(call, error);
    kernel_send->admitted_ms = clock_ms();
    int64_t deadline = kernel_send->admitted_ms + PATIENCE_MS;
    while (error == 0 && call) {
        forget_senders(kernel_send, call->tid, true);
        if (kernel_send->sender_count == 0)
            break;
        if (clock_ms() >= deadline)
            error = -ENOBUFS;
        pthread_mutex_unlock(&kernel_send->datagrams.lock);
        usleep(POLL_MICROSECONDS);
        pthread_mutex_lock(&kernel_send->datagrams.lock);
    }
    pthread_mutex_unlock(&kernel_send->datagrams.lock);
    return error;
}

bool kernel_send_is_datagram(struct kernel_send *kernel_send, ino_t inode)
{
    LOCKED(&kernel_send->datagrams.lock);
    return watch_find(&kernel_send->datagrams, inode) != NULL;
}
