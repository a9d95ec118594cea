/* Asks an HTTP proxy for a tunnel, with CONNECT. */
#pragma once

#include "supervisor/relay/link.h"
#include "supervisor/relay/proxies.h"

enum {
    TUNNEL_MAX_REPLY = 16 << 10,
    TUNNEL_TIMEOUT_SECONDS = 130, /* a little more than a proxy's own connect can take */
};

/*
 * The status in a proxy's reply, with the length of its head, any interim ones included, in
 * `head_size`. -EAGAIN if there is more to come, -EBADMSG if it is not HTTP.
 */
int tunnel_parse_reply(const char *bytes, size_t length, size_t *head_size);

/* Adds the target as HOST:PORT. */
void tunnel_add_authority(struct buffer *out, const struct link_target *target);

/* Returns the proxy's status. Any bytes of the server's that follow the reply stay unread. */
int tunnel_open(int fd, const struct proxy *proxy, const struct link_target *target);
