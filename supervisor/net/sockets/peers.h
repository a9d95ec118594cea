/*
 * Which process is at the other end of a Unix stream. The kernel records whoever calls connect or
 * listen, and that is the supervisor. So the process that asked for the call is remembered here.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    PEERS_MAX_CONNECTIONS = 4096, /* then the oldest is forgotten, and shows the supervisor */
};

struct peers *peers_new(void);
void peers_free(struct peers *peers);

/*
 * Call this before the connect, since the server can ask at once. `server` is the process for which
 * the supervisor made the listen, or 0.
 */
void peers_begin(struct peers *peers, struct sock *sock, pid_t client, pid_t server);
void peers_finish(struct peers *peers, struct sock *sock, bool is_connected);

/* The process that the supervisor stands for at the other end of `sock`, or 0. */
pid_t peers_find(struct peers *peers, struct sock *sock);
