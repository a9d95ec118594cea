/* What the relay's threads share. */
#pragma once

#include "supervisor/relay/idle.h"
#include "supervisor/relay/pump.h"
#include "supervisor/relay/relay.h"

struct relay_state {
    const struct relay *relay;
    const struct policy *policy;
    struct tls *tls;           /* NULL without tlsTerminate */
    const struct masks *masks; /* or NULL */
    int link;
    struct pumps pumps;
    struct idle idle;
    atomic_uint connection_count;
    atomic_ulong uploads_done; /* connections that will send their server nothing more */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned long uploads_due; /* once the end has begun */
};

/* Counts a connection into `uploads_done`. */
void relay_note_upload(struct relay_state *state);
