/* A message as it lies in the caller's memory: the common form of the send and receive calls. */
#pragma once

#include "policy/base/scope.h"
#include "supervisor/core/call.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct socket_message {
    uint64_t name;
    int name_length;
    bool is_sendto;      /* for which the kernel takes an empty name as a name */
    struct iovec *parts; /* their bases are the caller's addresses */
    size_t part_count;
    size_t size; /* of all parts, cut to what one call can move */
    uint64_t control;
    size_t control_size;
};

#define AUTO_MESSAGE CLEANUP(message_release)

void message_release(struct socket_message *message);

/* Gives a message the single buffer of a sendto or recvfrom. */
void message_set_buffer(struct socket_message *message, uint64_t address, size_t size);

/* Reads the struct msghdr at `address`, with the kernel's checks. */
int message_read_header(struct call *call, uint64_t address, struct socket_message *message);

/* Reads `size` bytes of the payload from `offset` on, or writes its first `size` bytes. */
int message_read(struct call *call, const struct socket_message *message, size_t offset, char *into,
                 size_t size);
int message_write(struct call *call, const struct socket_message *message, const char *from,
                  size_t size);
