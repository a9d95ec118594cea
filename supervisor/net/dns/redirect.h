/* Redirects what is meant for any name server to the DNS stub, and remembers who sent it. */
#pragma once

#include "supervisor/net/sockets/sock.h"

/* Replaces the name server in `to` with the stub's endpoint that stands for it. */
int redirect_to_stub(struct call *call, struct sock *sock, struct endpoint *to);

/* Whether a redirected socket may still be open. Nearly always free of system calls. */
bool redirect_is_in_use(struct net *net);

/* Whether a socket was redirected; if so, to which name server last. */
bool redirect_find(struct net *net, struct sock *sock, struct endpoint *server);

/* Who sends from a port. `*exe` is the caller's to free. False if it is not a socket of the run. */
bool redirect_find_sender(struct net *net, enum sock_kind kind, uint16_t port, pid_t *pid,
                          char **exe);
