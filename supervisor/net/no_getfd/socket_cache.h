/*
 * For hosts that refuse pidfd_getfd, as Docker's default profile does. There the supervisor makes
 * the run's sockets itself and keeps a duplicate of each: of a stream until it connects or listens,
 * of any other until the run has closed it. Functions that take `cache` do nothing with NULL.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    SOCKET_CACHE_MAX = 16384,
};

struct socket_cache *socket_cache_new(struct session *session);
void socket_cache_free(struct socket_cache *cache);

/* Takes note of the datagram sockets that the command will inherit. */
void socket_cache_adopt_inherited(struct net *net);

/* Gives the caller a new socket, and moves `sock` into the cache. Returns the caller's fd. */
int socket_cache_hand_out(struct call *call, struct sock *sock, bool close_on_exec);

/* Describes the caller's socket `fd`. If it is cached, `sock` also gets a duplicate. */
int socket_cache_take(struct call *call, int fd, struct sock *sock);

/* A duplicate of a socket that the caller wants to pass on. If there is none, records a refusal. */
int socket_cache_find_passed(struct call *call, int fd);

void socket_cache_drop(struct socket_cache *cache, ino_t inode);

/* Drops the sockets that the run has closed. Returns whether there is a cache. */
bool socket_cache_reap(struct socket_cache *cache);

/* Delays reaping: a socket may now be in a message between processes, where /proc misses it. */
void socket_cache_note_passing(struct socket_cache *cache);

/* Records that a call needs a socket that is not cached, and returns -EACCES. */
int socket_cache_refuse_missing(struct call *call);
