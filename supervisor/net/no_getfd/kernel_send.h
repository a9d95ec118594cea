/*
 * Sends on a connected stream that the supervisor cannot duplicate (see copies.h), by a caller with
 * other threads. Only the kernel can make such a send, and a thread could first swap the descriptor
 * for a datagram socket, which goes where the message says. So it is let through only while the run
 * has no datagram socket, and none is handed out until the kernel has looked the descriptor up.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    KERNEL_SEND_MAX_SENDERS = 1024,
};

struct kernel_send;

struct kernel_send *kernel_send_new(void);
void kernel_send_free(struct kernel_send *kernel_send);

/* Answers such a send: CALL_CONTINUE, or a refusal that has been recorded. */
long kernel_send_answer(struct call *call);

/* Waits until a new socket is safe to give to the run. `call` is NULL before the run has begun. */
int kernel_send_admit(struct kernel_send *kernel_send, struct call *call, struct sock *sock);

/* Whether this is an admitted socket that can be aimed anywhere. */
bool kernel_send_is_datagram(struct kernel_send *kernel_send, ino_t inode);
