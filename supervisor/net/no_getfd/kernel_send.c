#include "supervisor/net/no_getfd/kernel_send.h"

#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/state.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    /* Far more processor time than lies between an answer and the lookup, in ticks of 10 ms. */
    SURELY_PAST_TICKS = 3,
    PATIENCE_MS = 5000,
    POLL_MICROSECONDS = 200,
    DATAGRAM_PATIENCE_MS = 100,
};

struct sender {
    struct call call; /* only for call_confirm */
    long answered_at; /* its processor time when first seen to have its answer, or -1 */
};

struct unheld {
    struct watch datagrams; /* its lock covers the rest */
    struct sender senders[UNHELD_MAX_SENDERS];
    size_t sender_count;
    _Atomic int64_t admitted_ms;
};

struct unheld *unheld_new(void)
{
    struct unheld *unheld = NEW(struct unheld);
    unheld->datagrams = WATCH_EMPTY;
    return unheld;
}

void unheld_free(struct unheld *unheld)
{
    if (unheld)
        watch_clear(&unheld->datagrams);
    free(unheld);
}

/* A thread's state letter and its processor time in ticks. */
static int read_progress(const struct session *session, pid_t tid, char *state, long *ticks)
{
    char text[1024];
    snprintf(text, sizeof(text), "%d/task/%d/stat", tid, tid);
    AUTO_FD int fd = openat(session->host->proc_fd, text, O_RDONLY | O_CLOEXEC);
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

/* Once answered, a thread neither sleeps interruptibly nor runs for long before the lookup. */
static bool is_past_lookup(struct sender *sender)
{
    if (sender->answered_at < 0 && call_confirm(&sender->call) == 0)
        return false;

    char state = 'R';
    long ticks = 0;
    int error = read_progress(sender->call.session, sender->call.tid, &state, &ticks);
    if (error < 0)
        return error == -ENOENT || error == -ESRCH;
    if (sender->answered_at < 0)
        sender->answered_at = ticks;
    return strchr("STZX", state) || ticks - sender->answered_at >= SURELY_PAST_TICKS;
}

/* A thread that is making a new call has finished its last one. */
static void forget_senders(struct unheld *unheld, pid_t calling, bool look_at_others)
{
    for (size_t i = unheld->sender_count; i-- > 0;) {
        struct sender *sender = &unheld->senders[i];
        if (sender->call.tid == calling || (look_at_others && is_past_lookup(sender)))
            *sender = unheld->senders[--unheld->sender_count];
    }
}

static bool try_to_let_through(struct unheld *unheld, const struct call *call)
{
    LOCKED(&unheld->datagrams.lock);
    forget_senders(unheld, call->tid, unheld->sender_count == UNHELD_MAX_SENDERS);
    watch_sweep(&unheld->datagrams);
    if (unheld->datagrams.count || unheld->sender_count == UNHELD_MAX_SENDERS)
        return false;

    struct sender *sender = &unheld->senders[unheld->sender_count++];
    *sender = (struct sender){*call, -1};
    sender->call.caller = NULL;
    return true;
}

long unheld_send(struct call *call)
{
    struct net *net = call->session->net;
    /* A new datagram socket most likely belongs to a lookup, and is about to be closed. */
    int64_t deadline = net->unheld->admitted_ms + DATAGRAM_PATIENCE_MS;
    for (bool is_first = true; !try_to_let_through(net->unheld, call); is_first = false) {
        if (!is_first && watch_now_ms() >= deadline)
            return sock_refuse(call, "sendmsg",
                               "this host refuses pidfd_getfd, which a program with threads needs "
                               "for this call while the run has a datagram socket open, or "
                               "1,024 threads in the call");
        if (!is_first)
            usleep(10 * POLL_MICROSECONDS);
        copies_reap(net->copies);
    }
    return CALL_CONTINUE;
}

int unheld_admit(struct unheld *unheld, struct call *call, struct sock *sock)
{
    if (sock->kind != SOCK_KIND_UDP && sock->kind != SOCK_KIND_UNIX_DATAGRAM &&
        sock->kind != SOCK_KIND_OTHER)
        return 0;

    /* From here on no send is let through, so the list only shrinks. */
    pthread_mutex_lock(&unheld->datagrams.lock);
    void *record;
    int error = watch_add(&unheld->datagrams, sock->fd, sock_inode(sock), 0, &record);
    if (call)
        caps_check_watch(call, error);
    unheld->admitted_ms = watch_now_ms();
    int64_t deadline = unheld->admitted_ms + PATIENCE_MS;
    while (error == 0 && call) {
        forget_senders(unheld, call->tid, true);
        if (unheld->sender_count == 0)
            break;
        if (watch_now_ms() >= deadline)
            error = -ENOBUFS;
        pthread_mutex_unlock(&unheld->datagrams.lock);
        usleep(POLL_MICROSECONDS);
        pthread_mutex_lock(&unheld->datagrams.lock);
    }
    pthread_mutex_unlock(&unheld->datagrams.lock);
    return error;
}

bool unheld_is_datagram(struct unheld *unheld, ino_t inode)
{
    LOCKED(&unheld->datagrams.lock);
    return watch_find(&unheld->datagrams, inode) != NULL;
}
