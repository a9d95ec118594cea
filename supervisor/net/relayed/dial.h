/* The server's side of a relayed connection: connecting to it, directly or through a proxy. */
#pragma once

#include "supervisor/net/dns/async_lookup.h"
#include "supervisor/net/relayed/relay_link.h"

struct dial {
    struct relay_link *relay_link;
    struct link_target target;
    struct endpoints upstreams;
    struct in6_addr source; /* that the client bound, or a wildcard */
    atomic_bool *forwards;  /* shared by the run: the proxy refuses tunnels for plain HTTP */

    size_t tried;
    int64_t upstream_deadline_ms; /* when to try the next upstream instead */
    int fd;                       /* -1 at first */
    int answer;                   /* -1 at first; the pipe from relay_link_tunnel */
};

void dial_release(struct dial *dial);

/*
 * Goes on for `timeout_ms` at most, or for ever if that is -1, or until `cancel` (which may be -1)
 * is readable. Returns 0 once `fd` leads to the server, and a failure as connect would. After
 * -EINPROGRESS or -EINTR it may be called again.
 */
int dial_advance(struct dial *dial, int timeout_ms, int cancel);

/* This machine's end of the connection; port 0 if there is none. */
struct endpoint dial_own_endpoint(const struct dial *dial);
