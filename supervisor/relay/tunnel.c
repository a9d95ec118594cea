#include "supervisor/relay/tunnel.h"

#include "policy/net/address.h"

#include <ctype.h>
#include <poll.h>
#include <sys/param.h>

enum {
    FIRST_FINAL_STATUS = 200,
};

/* Each "#" stands for a digit. */
static const char status_line[] = "HTTP/1.# ###";

static int parse_head(const char *bytes, size_t length, size_t *head_size)
{
    size_t shortest = strlen(status_line);
    for (size_t i = 0; i < MIN(length, shortest); i++)
        if (status_line[i] == '#' ? !isdigit((uint8_t)bytes[i]) : bytes[i] != status_line[i])
            return -EBADMSG;
    if (length > shortest && !isspace((uint8_t)bytes[shortest]))
        return -EBADMSG;
    for (size_t i = shortest + 1; i < length; i++) {
        if (bytes[i] == '\n' && bytes[i - (bytes[i - 1] == '\r' ? 2 : 1)] == '\n') {
            *head_size = i + 1;
            return (int)strtol(bytes + strlen("HTTP/1.# "), NULL, 10);
        }
    }
    return -EAGAIN;
}

int tunnel_parse_reply(const char *bytes, size_t length, size_t *head_size)
{
    for (size_t at = 0, size = 0;; at += size) {
        int status = parse_head(bytes + at, length - at, &size);
        if (status >= FIRST_FINAL_STATUS)
            *head_size = at + size;
        if (status < 0 || status >= FIRST_FINAL_STATUS)
            return status;
    }
}

void tunnel_add_authority(struct buffer *out, const struct link_target *target)
{
    char text[INET6_ADDRSTRLEN];
    const char *host = target->host[0] ? target->host : ip_format(&target->endpoint.address, text);
    buffer_format(out, strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, target->endpoint.port);
}

static int await(int fd, short events)
{
    int ready = errno_of(poll(&(struct pollfd){fd, events}, 1, TUNNEL_TIMEOUT_SECONDS * 1000));
    return ready == 0 ? -ETIMEDOUT : ready;
}

static int send_request(int fd, const struct proxy *proxy, const struct link_target *target)
{
    AUTO_BUFFER struct buffer request = {0};
    buffer_add(&request, "CONNECT ");
    tunnel_add_authority(&request, target);
    buffer_add(&request, " HTTP/1.1\r\nHost: ");
    tunnel_add_authority(&request, target);
    if (proxy->credentials)
        buffer_format(&request, "\r\nProxy-Authorization: Basic %s", proxy->credentials);
    buffer_add(&request, "\r\n\r\n");

    for (size_t sent = 0; sent < request.length;) {
        int count = errno_of(write(fd, request.data + sent, request.length - sent));
        if (count >= 0)
            sent += (size_t)count;
        else if (count != -EAGAIN || (count = await(fd, POLLOUT)) < 0)
            return count;
    }
    return 0;
}

int tunnel_open(int fd, const struct proxy *proxy, const struct link_target *target)
{
    int error = send_request(fd, proxy, target);
    if (error < 0)
        return error;

    char reply[TUNNEL_MAX_REPLY];
    for (size_t length = 0; length < sizeof(reply);) {
        int count = await(fd, POLLIN);
        if (count > 0)
            count = errno_of(recv(fd, reply + length, sizeof(reply) - length, MSG_PEEK));
        if (count <= 0)
            return count ?: -ECONNRESET;
        size_t end = length + (size_t)count;
        int status = tunnel_parse_reply(reply, end, &end);
        if (read(fd, reply + length, end - length) != (ssize_t)(end - length))
            return -EIO;
        if (status != -EAGAIN)
            return status;
        length = end;
    }
    return -EMSGSIZE;
}
