/*
 * The connections that --preset ssh-agent allows. An agent also takes requests to add and remove
 * keys, and to load a library, which would run outside the sandbox. So the run is connected to a
 * thread that passes on only the requests to list keys and to sign.
 */
#pragma once

#include "supervisor/net/decide/route.h"

enum {
    AGENT_FILTER_MAX_CONNECTIONS = 256, /* at one time */
};

/* Connects the caller's socket to a new filter, and that to the agent at the route's end. */
long agent_filter_connect(struct call *call, struct sock *sock, const struct route *route);
