/* Unix sockets: the run reaches those that it bound itself, and the host's only when listed. */
#pragma once

#include "supervisor/net/decide/route.h"

/* route_find for a Unix socket. */
int unix_route(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route);

int unix_bind(struct call *call, struct sock *sock, const struct address *address);
