/*
 * Opens POSIX message queues in the keeper, for the supervisor. Queues are files on a mount that
 * no Landlock rule can name, so inside a domain none can be opened for writing.
 */
#pragma once

#include <limits.h>
#include <mqueue.h>
#include <stdbool.h>

struct queue_request {
    char name[PATH_MAX];
    int flags;
    mode_t mode;
    mode_t umask;
    bool has_attributes;
    struct mq_attr attributes;
};

/* In the supervisor, one thread at a time. Returns the queue's descriptor. */
int queues_open(int keeper_socket, const struct queue_request *request);

/* In the keeper, when the socket is readable. Fails once the supervisor has gone. */
int queues_serve(int supervisor_socket);
