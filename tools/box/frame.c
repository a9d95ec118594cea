#include "tools/box/frame.h"

#include <arpa/inet.h>

struct __attribute__((packed)) header {
    uint8_t kind;
    uint32_t length;
};

static int receive_bytes(struct buffer *into, size_t count)
{
    char chunk[FRAME_CHUNK_BYTES];
    buffer_free(into);
    while (into->length < count) {
        size_t left = count - into->length;
        ssize_t got = read(STDIN_FILENO, chunk, left < sizeof(chunk) ? left : sizeof(chunk));
        if (got > 0)
            buffer_append(into, chunk, (size_t)got);
        else if (got == 0 || errno != EINTR)
            return -EPIPE;
    }
    return 0;
}

int frame_receive(struct buffer *payload)
{
    struct header header;
    if (receive_bytes(payload, sizeof(header)) < 0)
        return -EPIPE;
    memcpy(&header, buffer_text(payload), sizeof(header));
    if (ntohl(header.length) > FRAME_MAX_BYTES)
        return -EPROTO;
    return receive_bytes(payload, ntohl(header.length)) ?: header.kind;
}

int frame_send(enum frame_kind kind, const void *bytes, size_t count)
{
    AUTO_BUFFER struct buffer frame = {0};
    struct header header = {kind, htonl((uint32_t)count)};
    buffer_append(&frame, &header, sizeof(header));
    buffer_append(&frame, bytes, count);
    return buffer_write_fd(&frame, STDOUT_FILENO) < 0 ? -EPIPE : 0;
}

int frame_receive_data(int fd)
{
    AUTO_BUFFER struct buffer data = {0};
    for (int error = fd < 0 ? fd : 0;; error = error ?: buffer_write_fd(&data, fd)) {
        int kind = frame_receive(&data);
        if (kind != FRAME_DATA)
            return kind < 0 ? kind : -EPROTO;
        if (data.length == 0)
            return error;
    }
}
