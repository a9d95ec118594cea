/* Which sockets of this network namespace would receive what is sent to a local port. */
#pragma once

#include "policy/policy.h"

#include <sys/types.h>

enum {
    LOOPBACK_INDEX = 1, /* of the device, in every network namespace */
};

struct bound_socket {
    struct endpoint endpoint;
    int state; /* TCP_LISTEN and the like */
    bool is_v6_only;
    ino_t inode;
    uint64_t cookie; /* 0 if unknown */
    struct endpoint peer;
};

typedef void port_owners_visitor(const struct bound_socket *owner, void *context);

/*
 * Visits the TCP listeners or UDP sockets that could take a packet for `endpoint`, where a wildcard
 * is any address of its family. `*diag` is a descriptor kept between calls, -1 at first; calls that
 * share it must not overlap.
 */
int port_owners_list(int *diag, int protocol, const struct endpoint *endpoint,
                     port_owners_visitor *visit, void *context);

/* Visits the one UDP socket that would receive this datagram, if the kernel can say. */
void port_owners_receiver(int diag, const struct endpoint *from, const struct endpoint *to,
                          port_owners_visitor *visit, void *context);

/* Visits the UDP sockets that are connected to this port, of any address. */
int port_owners_senders(int *diag, uint16_t port, port_owners_visitor *visit, void *context);

/* Finds the TCP socket with this inode, if it listens or is connected. */
bool port_owners_find_tcp(int domain, ino_t inode, struct bound_socket *found);

/* The state of the TCP socket with this inode: TCP_CLOSE if the kernel does not list it. */
int port_owners_tcp_state(int domain, ino_t inode);

/* Reads a line of /proc/net/tcp, udp, tcp6 or udp6. */
bool port_owners_parse_line(const char *line, struct bound_socket *owner);
