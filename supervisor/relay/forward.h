/* Plain HTTP through a proxy that grants no tunnel to port 80: each request is addressed to it. */
#pragma once

#include "policy/base/buffer.h"

enum {
    FORWARD_MARK_SIZE = 8,
};

struct forward {
    const char *authority;          /* HOST:PORT, which has been judged */
    const char *credentials;        /* or NULL */
    char recent[FORWARD_MARK_SIZE]; /* the proxy's last bytes; zero at first */
};

/* Rewrites a judged request for the proxy. Returns NULL, or what is wrong in a few words. */
const char *forward_readdress(const struct forward *forward, struct buffer *lines);

/* Whether the proxy's next bytes quote the credentials, as Squid's error pages can. */
bool forward_sees_credentials(struct forward *forward, const char *bytes, size_t length);
