/*
 * Connects a client's socket to the relay in place of its server, and keeps it from noticing. The
 * server is reached first, so that the client's connect fails if the real one does.
 */
#pragma once

#include "supervisor/net/decide/route.h"

enum {
    RELAYED_MAX_PENDING = 2048,
};

struct relayed *relayed_new(struct session *session);
bool relayed_drain(struct relayed *relayed, int wake, int64_t deadline,
                   bool may_notify); /* as net_drain */
void relayed_free(struct relayed *relayed);

/* Does a connect whose route has upstreams. Returns as connect does, or CALL_INTERRUPTED. */
long relayed_connect(struct call *call, struct sock *sock, const struct route *route);

/* Says that a socket has been connected somewhere without the relay. */
void relayed_forget(struct relayed *relayed, struct sock *sock);

/* Whether a relayed socket may still be open. Takes no lock. */
bool relayed_is_in_use(const struct relayed *relayed);

/* What getpeername or getsockname should report. False if the kernel's own answer is right. */
bool relayed_find_address(struct relayed *relayed, struct sock *sock, bool of_peer,
                          struct endpoint *endpoint);
