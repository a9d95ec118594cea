#include "supervisor/net/no_getfd/socket_cache.h"

#include "policy/base/clock.h"
#include "supervisor/core/tree.h"
#include "supervisor/fs/entry.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/shared.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    REAP_SLACK = 64,
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    PASSING_GRACE_MS = 1000,
};

struct cached_socket {
    int fd;
    pid_t pid; /* where the run was last seen to have it; 0 if it is being looked for */
    int number;
};

struct socket_cache {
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

struct socket_cache *socket_cache_new(struct session *session)
{
    struct socket_cache *cache = NEW(struct socket_cache);
    cache->session = session;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->changed, NULL);
    return cache;
}

void socket_cache_free(struct socket_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    cache->is_ending = true;
    pthread_cond_broadcast(&cache->changed);
    while (cache->has_reaper)
        pthread_cond_wait(&cache->changed, &cache->lock);
    pthread_mutex_unlock(&cache->lock);

    MAP_FOREACH(pair, &cache->by_inode)
        close(((struct cached_socket *)pair.value)->fd);
    map_clear(&cache->by_inode);
    free(cache);
}

/* The inode of the socket that a link in /proc/PID/fd stands for, or 0. */
static ino_t socket_behind(int dir, const char *link)
{
    char text[64] = "";
    if (readlinkat(dir, link, text, sizeof(text) - 1) < 0 || strncmp(text, "socket:[", 8) != 0)
        return 0;
    return strtoull(text + 8, NULL, 10);
}

static bool search_process(pid_t pid, void *context)
{
    struct socket_cache *cache = context;
    char path[32];
    snprintf(path, sizeof(path), "%d/fd", pid);
    AUTO_FD int fd =
        openat(cache->session->host->proc_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_DIR DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return false;
    take_fd(&fd);

    for (struct dirent *entry; cache->sought && (entry = readdir(dir));) {
        ino_t inode = socket_behind(dirfd(dir), entry->d_name);
        struct cached_socket *cached = map_find(&cache->by_inode, &inode, sizeof(inode));
        if (cached && !cached->pid) {
            *cached = (struct cached_socket){cached->fd, pid, (int)strtol(entry->d_name, NULL, 10)};
            cache->sought--;
        }
    }
    return cache->sought == 0;
}

static void reap(struct socket_cache *cache)
{
    cache->sought = 0;
    MAP_FOREACH(pair, &cache->by_inode) {
        struct cached_socket *cached = pair.value;
        char link[64];
        snprintf(link, sizeof(link), "%d/fd/%d", cached->pid, cached->number);
        ino_t inode = socket_behind(cache->session->host->proc_fd, link);
        if (memcmp(&inode, pair.key, pair.key_size) != 0) {
            cached->pid = 0;
            cache->sought++;
        }
    }
    /* A descriptor that moves during one search can slip past it. */
    for (int round = 0; round < 2 && cache->sought; round++)
        tree_any(cache->session, search_process, cache);

    MAP_FOREACH(pair, &cache->by_inode) {
        const struct cached_socket *cached = pair.value;
        if (!cached->pid) {
            close(cached->fd);
            map_remove(&cache->by_inode, pair.key, pair.key_size);
        }
    }
    cache->reap_at = 2 * cache->by_inode.count;
}

/* Nothing announces a close, so this polls: soon after a socket is made, then less often. */
static void *run_reaper(void *argument)
{
    struct socket_cache *cache = argument;
    LOCKED(&cache->lock);
    while (!cache->is_ending) {
        if (cache->by_inode.count == 0) {
            pthread_cond_wait(&cache->changed, &cache->lock);
            continue;
        }
        struct timespec until = clock_after(cache->pause_ms);
        cache->pause_ms = MIN(2 * cache->pause_ms, LONGEST_PAUSE_MS);
        int woken = pthread_cond_clockwait(&cache->changed, &cache->lock, CLOCK_MONOTONIC, &until);
        if (woken == ETIMEDOUT && clock_ms() >= cache->passing_until_ms)
            reap(cache);
    }
    cache->has_reaper = false;
    pthread_cond_broadcast(&cache->changed);
    return NULL;
}

bool socket_cache_reap(struct socket_cache *cache)
{
    if (!cache)
        return false;
    LOCKED(&cache->lock);
    reap(cache);
    return true;
}

void socket_cache_note_passing(struct socket_cache *cache)
{
    if (cache)
        cache->passing_until_ms = clock_ms() + PASSING_GRACE_MS;
}

static int find_duplicate(struct socket_cache *cache, ino_t inode)
{
    LOCKED(&cache->lock);
    const struct cached_socket *cached = map_find(&cache->by_inode, &inode, sizeof(inode));
    return cached ? errno_of(fcntl(cached->fd, F_DUPFD_CLOEXEC, 0)) : -ENOENT;
}

int socket_cache_take(struct call *call, int fd, struct sock *sock)
{
    struct net *net = call->session->net;
    AUTO_FD int pin = call_pin_fd(call, fd);
    if (pin < 0)
        return pin;
    struct stat status;
    if (fstat(pin, &status) < 0 || !S_ISSOCK(status.st_mode))
        return -ENOTSOCK;

    sock->inode = status.st_ino;
    int duplicate = find_duplicate(net->socket_cache, sock->inode);
    if (duplicate >= 0) {
        sock->fd = duplicate;
        return sock_describe(sock, NULL);
    }
    char path[FD_PATH_SIZE];
    int error = duplicate == -ENOENT ? sock_describe(sock, fd_path(pin, path)) : duplicate;
    if (sock->kind == SOCK_KIND_UNIX_DATAGRAM &&
        !kernel_send_is_datagram(net->kernel_send, sock->inode))
        sock->kind = SOCK_KIND_UNIX_PACKET;
    return error;
}

int socket_cache_find_passed(struct call *call, int fd)
{
    AUTO_SOCK struct sock sock = SOCK_NONE;
    int error = socket_cache_take(call, fd, &sock);
    if (error < 0 && error != -ENOTSOCK)
        return error;
    return sock.fd < 0 ? socket_cache_refuse_missing(call) : take_fd(&sock.fd);
}

void socket_cache_drop(struct socket_cache *cache, ino_t inode)
{
    if (!cache)
        return;
    LOCKED(&cache->lock);
    const struct cached_socket *cached = map_find(&cache->by_inode, &inode, sizeof(inode));
    if (cached) {
        close(cached->fd);
        map_remove(&cache->by_inode, &inode, sizeof(inode));
    }
}

int socket_cache_refuse_missing(struct call *call)
{
    return sock_refuse(call, "socket", "this host refuses pidfd_getfd, which the call needs");
}

static int make_room(struct call *call, struct socket_cache *cache)
{
    if (cache->by_inode.count >= MIN(cache->reap_at + REAP_SLACK, SOCKET_CACHE_MAX))
        reap(cache);
    if (cache->by_inode.count >= SOCKET_CACHE_MAX) {
        caps_record(call->session, report_actor(call), NULL,
                    "this host refuses pidfd_getfd, so the run can have %d sockets that are not "
                    "connected streams or listeners",
                    SOCKET_CACHE_MAX);
        return -ENFILE;
    }
    if (!cache->has_reaper && thread_start(run_reaper, cache) < 0)
        return -ENOMEM;
    cache->has_reaper = true;
    return 0;
}

int socket_cache_hand_out(struct call *call, struct sock *sock, bool close_on_exec)
{
    struct net *net = call->session->net;
    struct socket_cache *cache = net->socket_cache;
    ino_t inode = sock_inode(sock);
    int error;
    if ((error = sock_describe(sock, NULL)) < 0 ||
        (error = kernel_send_admit(net->kernel_send, call, sock)) < 0)
        return error;

    LOCKED(&cache->lock);
    if ((error = make_room(call, cache)) < 0)
        return error;
    int number = call_install_fd(call, sock->fd, -1, close_on_exec);
    if (number < 0)
        return number;

    struct cached_socket *cached =
        map_insert(&cache->by_inode, &inode, sizeof(inode), sizeof(*cached));
    *cached = (struct cached_socket){take_fd(&sock->fd), call->tid, number};
    cache->pause_ms = FIRST_PAUSE_MS;
    if (cache->by_inode.count == 1)
        pthread_cond_broadcast(&cache->changed);
    return number;
}

void socket_cache_adopt_inherited(struct net *net)
{
    AUTO_DIR DIR *dir = opendir("/proc/self/fd");
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        struct sock sock = {.fd = (int)strtol(entry->d_name, NULL, 10),
                            .inode = socket_behind(dirfd(dir), entry->d_name)};
        if (sock.inode && sock_describe(&sock, NULL) == 0 &&
            kernel_send_admit(net->kernel_send, NULL, &sock) < 0)
            session_fail(net->session, "cannot keep track of the inherited socket %d", sock.fd);
    }
}
