#include "supervisor/net/no_getfd/socket_cache.h"

#include "policy/base/buffer.h"
#include "supervisor/core/tree.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/sock.h"
#include "supervisor/net/sockets/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

enum {
    REAP_SLACK = 64,
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    PASSING_GRACE_MS = 1000,
};

struct copy {
    int fd;
    pid_t holder; /* where the run was last seen to have it; 0 if it is being looked for */
    int number;
};

struct copies {
    struct session *session;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct map by_inode;
    size_t reap_at;
    size_t sought;
    int pause_ms;
    _Atomic int64_t passing_until_ms;
    bool has_reaper;
    bool is_ending;
};

struct copies *copies_new(struct session *session)
{
    struct copies *copies = NEW(struct copies);
    copies->session = session;
    pthread_mutex_init(&copies->lock, NULL);
    pthread_cond_init(&copies->changed, NULL);
    return copies;
}

static void close_copy(const void *key, size_t key_size, void *value, void *context)
{
    (void)key, (void)key_size, (void)context;
    close(((struct copy *)value)->fd);
}

void copies_free(struct copies *copies)
{
    if (!copies)
        return;
    pthread_mutex_lock(&copies->lock);
    copies->is_ending = true;
    pthread_cond_broadcast(&copies->changed);
    while (copies->has_reaper)
        pthread_cond_wait(&copies->changed, &copies->lock);
    pthread_mutex_unlock(&copies->lock);

    map_each(&copies->by_inode, close_copy, NULL);
    map_clear(&copies->by_inode);
    free(copies);
}

/* The inode of the socket that a link in /proc/PID/fd stands for, or 0. */
static ino_t socket_behind(int dir, const char *link)
{
    char text[64] = "";
    if (readlinkat(dir, link, text, sizeof(text) - 1) < 0 || strncmp(text, "socket:[", 8) != 0)
        return 0;
    return strtoull(text + 8, NULL, 10);
}

static void check_holder(const void *key, size_t key_size, void *value, void *context)
{
    struct copies *copies = context;
    struct copy *copy = value;
    char link[64];
    snprintf(link, sizeof(link), "%d/fd/%d", copy->holder, copy->number);
    ino_t inode = socket_behind(copies->session->host->proc_fd, link);
    if (memcmp(&inode, key, key_size) != 0) {
        copy->holder = 0;
        copies->sought++;
    }
}

static bool search_process(pid_t pid, void *context)
{
    struct copies *copies = context;
    char path[32];
    snprintf(path, sizeof(path), "%d/fd", pid);
    AUTO_FD int fd =
        openat(copies->session->host->proc_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_DIR DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return false;
    take_fd(&fd);

    for (struct dirent *entry; copies->sought && (entry = readdir(dir));) {
        ino_t inode = socket_behind(dirfd(dir), entry->d_name);
        struct copy *copy = map_find(&copies->by_inode, &inode, sizeof(inode));
        if (copy && !copy->holder) {
            *copy = (struct copy){copy->fd, pid, (int)strtol(entry->d_name, NULL, 10)};
            copies->sought--;
        }
    }
    return copies->sought == 0;
}

static void close_if_unheld(const void *key, size_t key_size, void *value, void *closed)
{
    struct copy *copy = value;
    if (!copy->holder) {
        close(copy->fd);
        buffer_append(closed, key, key_size);
    }
}

static void reap(struct copies *copies)
{
    copies->sought = 0;
    map_each(&copies->by_inode, check_holder, copies);
    /* A descriptor that moves during one search can slip past it. */
    for (int round = 0; round < 2 && copies->sought; round++)
        tree_any(copies->session, search_process, copies);

    AUTO_BUFFER struct buffer closed = {0};
    map_each(&copies->by_inode, close_if_unheld, &closed);
    for (size_t at = 0; at < closed.length; at += sizeof(ino_t))
        map_remove(&copies->by_inode, closed.data + at, sizeof(ino_t));
    copies->reap_at = 2 * copies->by_inode.count;
}

/* Nothing announces a close, so this looks: soon after a socket is made, then less often. */
static void *run_reaper(void *argument)
{
    struct copies *copies = argument;
    LOCKED(&copies->lock);
    while (!copies->is_ending) {
        if (copies->by_inode.count == 0) {
            pthread_cond_wait(&copies->changed, &copies->lock);
            continue;
        }
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += copies->pause_ms * 1000000L;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        copies->pause_ms = MIN(2 * copies->pause_ms, LONGEST_PAUSE_MS);
        int woken =
            pthread_cond_clockwait(&copies->changed, &copies->lock, CLOCK_MONOTONIC, &until);
        if (woken == ETIMEDOUT && watch_now_ms() >= copies->passing_until_ms)
            reap(copies);
    }
    copies->has_reaper = false;
    pthread_cond_broadcast(&copies->changed);
    return NULL;
}

bool copies_reap(struct copies *copies)
{
    if (!copies)
        return false;
    LOCKED(&copies->lock);
    reap(copies);
    return true;
}

void copies_note_passing(struct copies *copies)
{
    if (copies)
        copies->passing_until_ms = watch_now_ms() + PASSING_GRACE_MS;
}

int copies_find(struct copies *copies, ino_t inode)
{
    LOCKED(&copies->lock);
    const struct copy *copy = map_find(&copies->by_inode, &inode, sizeof(inode));
    return copy ? errno_of(fcntl(copy->fd, F_DUPFD_CLOEXEC, 0)) : -ENOENT;
}

int copies_find_passed(struct call *call, int fd)
{
    AUTO_FD int pin = call_pin_fd(call, fd);
    if (pin < 0)
        return pin;
    struct stat status;
    int copy = -ENOENT;
    if (fstat(pin, &status) == 0 && S_ISSOCK(status.st_mode))
        copy = copies_find(call->session->net->copies, status.st_ino);
    return copy == -ENOENT ? copies_refuse_missing(call) : copy;
}

void copies_drop(struct copies *copies, ino_t inode)
{
    if (!copies)
        return;
    LOCKED(&copies->lock);
    const struct copy *copy = map_find(&copies->by_inode, &inode, sizeof(inode));
    if (copy) {
        close(copy->fd);
        map_remove(&copies->by_inode, &inode, sizeof(inode));
    }
}

int copies_refuse_missing(struct call *call)
{
    return sock_refuse(call, "socket", "this host refuses pidfd_getfd, which the call needs");
}

static int make_room(struct call *call, struct copies *copies)
{
    if (copies->by_inode.count >= MIN(copies->reap_at + REAP_SLACK, COPIES_MAX))
        reap(copies);
    if (copies->by_inode.count >= COPIES_MAX) {
        caps_record(call->session, report_actor(call), NULL,
                    "this host refuses pidfd_getfd, so the run can have %d sockets that are not "
                    "connected streams or listeners",
                    COPIES_MAX);
        return -ENFILE;
    }
    if (!copies->has_reaper && thread_start(run_reaper, copies) < 0)
        return -ENOMEM;
    copies->has_reaper = true;
    return 0;
}

/* Gives the caller a new socket and keeps `sock` as its copy. Returns its number there. */
static int hand_out(struct call *call, struct sock *sock, bool close_on_exec)
{
    struct net *net = call->session->net;
    struct copies *copies = net->copies;
    ino_t inode = sock_inode(sock);
    int error;
    if ((error = sock_describe(sock)) < 0 || (error = unheld_admit(net->unheld, call, sock)) < 0)
        return error;

    LOCKED(&copies->lock);
    if ((error = make_room(call, copies)) < 0)
        return error;
    int number = call_install_fd(call, sock->fd, -1, close_on_exec);
    if (number < 0)
        return number;

    struct copy *copy = map_insert(&copies->by_inode, &inode, sizeof(inode), sizeof(*copy));
    *copy = (struct copy){take_fd(&sock->fd), call->tid, number};
    copies->pause_ms = FIRST_PAUSE_MS;
    if (copies->by_inode.count == 1)
        pthread_cond_broadcast(&copies->changed);
    return number;
}

/* The filter has checked the kind of socket, and arguments in registers cannot change. */
long net_socket(struct call *call)
{
    if (!call->session->net->copies)
        return CALL_CONTINUE;
    int type = (int)call->args[1];
    AUTO_SOCK struct sock sock = {
        socket((int)call->args[0], type | SOCK_CLOEXEC, (int)call->args[2])};
    return sock.fd < 0 ? caps_check_descriptors(call, last_error())
                       : hand_out(call, &sock, type & SOCK_CLOEXEC);
}

long net_socketpair(struct call *call)
{
    int type = (int)call->args[1];
    int plain_type = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!call->session->net->copies || plain_type == SOCK_STREAM || plain_type == SOCK_SEQPACKET)
        return CALL_CONTINUE;

    /* An installed descriptor cannot be taken back, so a bad pointer must show first. */
    int fds[2] = {-1, -1};
    int error = call_write(call, call->args[3], fds, sizeof(fds));
    if (error < 0)
        return error;
    if (socketpair((int)call->args[0], type | SOCK_CLOEXEC, (int)call->args[2], fds) < 0)
        return caps_check_descriptors(call, last_error());

    AUTO_SOCK struct sock first = {fds[0]};
    AUTO_SOCK struct sock second = {fds[1]};
    if ((fds[0] = hand_out(call, &first, type & SOCK_CLOEXEC)) < 0)
        return fds[0];
    if ((fds[1] = hand_out(call, &second, type & SOCK_CLOEXEC)) < 0)
        return fds[1];
    return call_write(call, call->args[3], fds, sizeof(fds));
}

void copies_adopt_inherited(struct net *net)
{
    AUTO_DIR DIR *dir = opendir("/proc/self/fd");
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        struct sock sock = {.fd = (int)strtol(entry->d_name, NULL, 10),
                            .inode = socket_behind(dirfd(dir), entry->d_name)};
        if (sock.inode && sock_describe(&sock) == 0 && unheld_admit(net->unheld, NULL, &sock) < 0)
            session_fail(net->session, "cannot keep track of the inherited socket %d", sock.fd);
    }
}
