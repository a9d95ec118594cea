#include "supervisor/launch/packet.h"

#include <sys/param.h>
#include <sys/socket.h>

enum {
    FIRST_PIECE_SIZE = 16 << 10, /* goes in one piece, so no signal can cut it short */
};

struct header {
    uint32_t protocol;
    uint32_t kind;
    uint32_t body_size;
    uint32_t words_size;
    uint32_t fd_count;
};

void packet_close_fds(struct packet *packet)
{
    while (packet->fd_count)
        scope_close(&packet->fds[--packet->fd_count]);
}

void packet_free(struct packet *packet)
{
    packet_close_fds(packet);
    free(packet->words);
    free(packet->storage);
    *packet = (struct packet){0};
}

int packet_send(int socket, const struct packet *packet)
{
    struct header header = {PACKET_PROTOCOL, packet->kind, (uint32_t)packet->body_size, 0,
                            (uint32_t)packet->fd_count};
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append(&bytes, &header, sizeof(header));
    if (packet->body_size)
        buffer_append(&bytes, packet->body, packet->body_size);
    for (char **word = packet->words; word && *word; word++)
        buffer_append(&bytes, *word, strlen(*word) + 1);
    if (bytes.length > PACKET_MAX_SIZE)
        return -E2BIG;
    header.words_size = (uint32_t)(bytes.length - sizeof(header) - packet->body_size);
    memcpy(bytes.data, &header, sizeof(header));

    size_t sent = MIN(bytes.length, FIRST_PIECE_SIZE);
    int result = passing_send(socket, bytes.data, sent, packet->fds, packet->fd_count);
    for (; result >= 0 && sent < bytes.length; sent += (size_t)result)
        result = errno_of(
            TEMP_FAILURE_RETRY(send(socket, bytes.data + sent, bytes.length - sent, MSG_NOSIGNAL)));
    return result < 0 ? result : 0;
}

int packet_send_number(int socket, enum packet_kind kind, int number, const char *text)
{
    char *words[] = {(char *)text, NULL};
    return packet_send(socket, &(struct packet){kind, &number, sizeof(number), words});
}

static int read_all(int socket, char *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(socket, into + done, size - done));
        if (count <= 0)
            return -EPIPE;
        done += (size_t)count;
    }
    return 0;
}

static void list_words(struct packet *packet, char *at, const char *end)
{
    ARRAY(char *) words = {0};
    for (; at < end; at += strlen(at) + 1)
        *ARRAY_ADD(words) = at;
    packet->word_count = words.count;
    *ARRAY_ADD(words) = NULL;
    packet->words = words.items;
}

int packet_receive(int socket, struct packet *packet)
{
    struct header header = {0};
    packet_free(packet);
    memset(packet->fds, -1, sizeof(packet->fds));
    int length = passing_receive(socket, &header, sizeof(header), packet->fds, PASSING_MAX_FDS);
    while (packet->fd_count < PASSING_MAX_FDS && packet->fds[packet->fd_count] >= 0)
        packet->fd_count++;
    if (length < 0)
        return -EPIPE;
    if (header.protocol != PACKET_PROTOCOL)
        return -EPROTONOSUPPORT;
    size_t size = (size_t)header.body_size + header.words_size;
    if (length != sizeof(header) || header.kind >= PACKET_KINDS || size > PACKET_MAX_SIZE)
        return -EBADMSG;
    if (header.fd_count != packet->fd_count)
        return -EMFILE;

    packet->kind = header.kind;
    packet->body = packet->storage = must(calloc(1, size + 1));
    packet->body_size = header.body_size;
    int error = read_all(socket, packet->storage, size);
    if (error == 0)
        list_words(packet, packet->storage + header.body_size, packet->storage + size);
    return error;
}

const void *packet_body(const struct packet *packet, size_t size)
{
    return packet->body_size == size ? packet->body : NULL;
}
