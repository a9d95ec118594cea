/* The supervisor's duplicate of a caller's socket. The same duplicate is judged and acted on. */
#pragma once

#include "policy/base/scope.h"
#include "policy/net/address.h"
#include "supervisor/core/call.h"

enum sock_kind {
    SOCK_KIND_TCP,
    SOCK_KIND_UDP,
    SOCK_KIND_UNIX_STREAM, /* SOCK_STREAM */
    SOCK_KIND_UNIX_PACKET, /* SOCK_SEQPACKET */
    SOCK_KIND_UNIX_DATAGRAM,
    SOCK_KIND_NETLINK,
    SOCK_KIND_OTHER, /* the run cannot make one, but may have been given one */
};

struct sock {
    int fd; /* -1 if the host refuses pidfd_getfd and the socket is not in socket_cache.h */
    enum sock_kind kind;
    int domain;
    ino_t inode; /* 0 until sock_inode */
};

#define SOCK_NONE ((struct sock){.fd = -1})
#define AUTO_SOCK CLEANUP(sock_release)

void sock_release(struct sock *sock);

/* Fills in kind and domain, from `path` if given. That takes SOCK_SEQPACKET for a datagram. */
int sock_describe(struct sock *sock, const char *path);

ino_t sock_inode(struct sock *sock);
bool sock_is_blocking(const struct sock *sock);

/* An integer option of level SOL_SOCKET, or a negative errno. */
int sock_option(const struct sock *sock, int option);

/* TCP_CLOSE and the like, or a negative errno. */
int sock_tcp_state(const struct sock *sock);

/* Where a TCP or UDP socket is bound. */
int sock_local_endpoint(const struct sock *sock, struct endpoint *endpoint);

int sock_bind(const struct sock *sock, const struct endpoint *own);
int sock_disconnect(const struct sock *sock);

/* Makes a non-blocking TCP or UDP socket on a free loopback port, in the family of `like`. */
int sock_open_loopback(enum sock_kind kind, const struct in6_addr *like, struct sock *sock,
                       struct endpoint *own);

/* The socket's port. If it has none, it is first bound to one, as by a connect or send. */
int sock_ensure_port(const struct sock *sock);

/* call_block for a socket call. If `timeout_option` is set, a signal gives EINTR, not a restart. */
long sock_block(struct call *call, const struct sock *sock, int timeout_option,
                long (*wait)(void *), void *argument);

/* Connects a stream. Always through sock_block, since another thread can make it blocking. */
long sock_connect(struct call *call, const struct sock *sock, const struct address *address);

/* Copies an address from or to the caller, with the kernel's checks on its length. */
int sock_read_address(struct call *call, uint64_t from, int length, struct address *address);
int sock_write_address(struct call *call, const struct address *address, uint64_t to,
                       uint64_t length_at);

/* Records a refusal that no setting would change, and returns -EACCES. */
int sock_refuse(struct call *call, const char *what, const char *why);
int sock_refuse_kind(struct call *call); /* for SOCK_KIND_OTHER */
