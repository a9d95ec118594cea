/* In the relay: one connection, from the supervisor's message to its end. */
#pragma once

#include "supervisor/relay/idle.h"
#include "supervisor/relay/link.h"
#include "supervisor/relay/pump.h"
#include "supervisor/relay/relay.h"

/* What the relay's threads share. */
struct relay_state {
    const struct relay *relay;
    const struct policy *policy;
    struct tls *tls;     /* NULL without tlsTerminate */
    struct masks *masks; /* or NULL */
    int link;
    struct pumps pumps;
    struct idle idle;
    atomic_uint connection_count;
    atomic_ulong uploads_done; /* connections that will send their server nothing more */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned long uploads_due; /* the number of connections in all, known once the run is over */
};

/* Adds one to `uploads_done`. The relay exits when that reaches `uploads_due`. */
void relay_note_upload(struct relay_state *state);

/* Serves LINK_TUNNEL, with the proxy's socket and the pipe for the answer. */
void connection_tunnel(struct relay_state *state, struct link_message *message,
                       const struct link_fds *fds);

/* Serves LINK_CARRY, and takes the sockets out of `fds` unless it turns the connection away. */
void connection_carry(struct relay_state *state, struct link_message *message,
                      struct link_fds *fds);

/* Serves a connection until it ends, or goes back to the idle ones. */
void connection_serve(struct connection *it);
