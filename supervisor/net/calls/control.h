/* The control messages (cmsg) of a send: judged, and translated for the supervisor to send. */
#pragma once

#include "supervisor/net/calls/message.h"
#include "supervisor/net/sockets/sock.h"

enum {
    CONTROL_MAX_SIZE = 128 << 10, /* the default of net.core.optmem_max */
    CONTROL_MAX_FDS = 253,        /* the kernel's SCM_MAX_FD */
};

struct control {
    char *data;
    size_t size;
    int fds[CONTROL_MAX_FDS]; /* the supervisor's duplicates, which `data` names */
    size_t fd_count;
};

#define AUTO_CONTROL CLEANUP(control_release)

void control_release(struct control *control);

/* Fills a zeroed `control` from the caller's message. */
int control_read(struct call *call, const struct sock *sock, const struct socket_message *message,
                 struct control *control);

/*
 * Steps through control data exactly as the kernel does, from `*offset` 0. Returns 1 and the next
 * header, 0 at the end, or -EINVAL.
 */
int control_next(char *data, size_t size, size_t *offset, struct cmsghdr **header);
