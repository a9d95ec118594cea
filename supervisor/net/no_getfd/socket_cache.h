/*
 * For hosts that refuse pidfd_getfd, as Docker's default profile does. There the supervisor makes
 * the run's sockets and keeps a copy of each: of a stream until it connects or listens, of any
 * other until no process of the run has it open. Functions that take `copies` do nothing with NULL.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    COPIES_MAX = 16384,
};

struct socket_cache;

struct socket_cache *socket_cache_new(struct session *session);
void socket_cache_free(struct socket_cache *cache);

/* Takes note of the datagram sockets that the command will inherit. */
void socket_cache_adopt_inherited(struct net *net);

/* Gives the caller a new socket, and moves `sock` into the cache. Returns the caller's descriptor.
 */
int socket_cache_hand_out(struct call *call, struct sock *sock, bool close_on_exec);

/* Describes the caller's socket `fd`. If it is cached, `sock` also gets a duplicate. */
int socket_cache_take(struct call *call, int fd, struct sock *sock);

/* A duplicate of a socket that the caller wants to pass on. If there is none, records a refusal. */
int socket_cache_find_passed(struct call *call, int fd);

void socket_cache_drop(struct socket_cache *cache, ino_t inode);

/* Drops the copies of sockets that the run has closed. Returns whether this host has copies. */
bool socket_cache_reap(struct socket_cache *cache);

/* Says that a socket may now be on its way between processes, where no descriptor shows it. */
void socket_cache_note_passing(struct socket_cache *cache);

/* Records that a call needs a copy that there is not, and returns -EACCES. */
int socket_cache_refuse_missing(struct call *call);
