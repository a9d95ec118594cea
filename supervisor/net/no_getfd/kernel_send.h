/*
 * Without pidfd_getfd, the supervisor has no duplicate of a connected stream, so only the kernel
 * can send on it. But if the caller has other threads, one could first swap the descriptor for a
 * datagram socket, which would send to the unjudged address in the message. So such a send
 * continues only while the run has no datagram socket, and the run is given none until the kernel
 * has looked up the descriptor of every such send.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    KERNEL_SEND_MAX_SENDERS = 1024,
};

struct kernel_send *kernel_send_new(void);
void kernel_send_free(struct kernel_send *kernel_send);

/* Answers such a send: CALL_CONTINUE, or a refusal that has been recorded. */
long kernel_send_answer(struct call *call);

/* Waits until a new socket is safe to give to the run. `call` is NULL before the run has begun. */
int kernel_send_admit(struct kernel_send *kernel_send, struct call *call, struct sock *sock);

/* Whether this is an admitted socket that can send to any address. */
bool kernel_send_is_datagram(struct kernel_send *kernel_send, ino_t inode);
