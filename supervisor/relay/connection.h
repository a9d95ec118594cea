/* In the relay: one connection, from the supervisor's message to its end. */
#pragma once

#include "supervisor/relay/link.h"
#include "supervisor/relay/state.h"

/* Serves LINK_TUNNEL, with the proxy's socket and the pipe for the answer. */
void connection_tunnel(struct relay_state *state, struct link_message *message,
                       const struct link_fds *fds);

/* Serves LINK_CARRY, and takes the sockets out of `fds` unless it turns the connection away. */
void connection_carry(struct relay_state *state, struct link_message *message,
                      struct link_fds *fds);

/* Serves a connection until it ends, or goes back to the idle ones. */
void connection_serve(struct connection *it);
