#include "supervisor/net/calls/message.h"

#include <sys/param.h>

enum {
    MAX_TRANSFER = INT_MAX & ~4095,
};

void message_release(struct socket_message *message)
{
    free(message->parts);
}

void message_set_buffer(struct socket_message *message, uint64_t address, size_t size)
{
    message->parts = NEW(struct iovec);
    memcpy(&message->parts->iov_base, &address, sizeof(address));
    message->parts->iov_len = message->size = MIN(size, MAX_TRANSFER);
    message->part_count = 1;
}

int message_read_header(struct call *call, uint64_t address, struct socket_message *message)
{
    struct msghdr header;
    int error = call_read(call, address, &header, sizeof(header));
    if (error < 0)
        return error;
    int name_length = header.msg_name ? (int)header.msg_namelen : 0;
    if (name_length < 0)
        return -EINVAL;
    if (header.msg_iovlen > UIO_MAXIOV)
        return -EMSGSIZE;

    size_t count = header.msg_iovlen;
    AUTO_FREE struct iovec *parts = must(calloc(count + 1, sizeof(*parts)));
    if (count &&
        (error = call_read(call, (uintptr_t)header.msg_iov, parts, count * sizeof(*parts))) < 0)
        return error;

    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].iov_len > SSIZE_MAX)
            return -EINVAL;
        parts[i].iov_len = MIN(parts[i].iov_len, MAX_TRANSFER - size);
        size += parts[i].iov_len;
    }

    *message = (struct socket_message){
        .name = (uintptr_t)header.msg_name,
        .name_length = MIN(name_length, (int)sizeof(struct sockaddr_storage)),
        .parts = TAKE(parts),
        .part_count = count,
        .size = size,
        .control = (uintptr_t)header.msg_control,
        .control_size = header.msg_controllen,
    };
    return 0;
}

int message_read(struct call *call, const struct socket_message *message, size_t offset, char *into,
                 size_t size)
{
    for (const struct iovec *part = message->parts; size; part++) {
        if (offset >= part->iov_len) {
            offset -= part->iov_len;
            continue;
        }
        size_t count = MIN(size, part->iov_len - offset);
        int error = call_read(call, (uintptr_t)part->iov_base + offset, into, count);
        if (error < 0)
            return error;
        into += count;
        size -= count;
        offset = 0;
    }
    return 0;
}

int message_write(struct call *call, const struct socket_message *message, const char *from,
                  size_t size)
{
    for (const struct iovec *part = message->parts; size; part++) {
        size_t count = MIN(size, part->iov_len);
        int error = count ? call_write(call, (uintptr_t)part->iov_base, from, count) : 0;
        if (error < 0)
            return error;
        from += count;
        size -= count;
    }
    return 0;
}
