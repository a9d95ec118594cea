/*
 * Sends on a connected stream that the supervisor cannot duplicate (see copies.h), by a caller with
 * other threads. Only the kernel can make such a send, and a thread could first swap the descriptor
 * for a datagram socket, which goes where the message says. So it is let through only while the run
 * has no datagram socket, and none is handed out until the kernel has looked the descriptor up.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    UNHELD_MAX_SENDERS = 1024,
};

struct unheld;

struct unheld *unheld_new(void);
void unheld_free(struct unheld *unheld);

/* Answers such a send: CALL_CONTINUE, or a refusal that has been recorded. */
long unheld_send(struct call *call);

/* Waits until a new socket is safe to give to the run. `call` is NULL before the run has begun. */
int unheld_admit(struct unheld *unheld, struct call *call, struct sock *sock);

/* Whether this is an admitted socket that can be aimed anywhere. */
bool unheld_is_datagram(struct unheld *unheld, ino_t inode);
