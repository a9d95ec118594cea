/*
 * The relay: the process that reads what the run and its servers say to each other. The keeper
 * forks it when the supervisor first writes to their link. See docs/network.md.
 */
#pragma once

#include "supervisor/core/session.h"
#include "supervisor/relay/proxies.h"

enum {
    RELAY_MAX_CONNECTIONS = 8192,
};

/* Made in the keeper. The supervisor and the relay each inherit a copy. */
struct relay {
    struct proxies proxies;
    bool reads_requests; /* even where no name is checked: it terminates TLS, or has masks */
    int supervisor_end;  /* of the link */
    int relay_end;       /* in the keeper, -1 once the relay has been started */
    pid_t pid;           /* in the keeper; 0 before that */
};

/* In the keeper, before it starts the supervisor. Sets session->relay, or says why it cannot. */
int relay_prepare(struct session *session);

/* In the supervisor: wipes the relay's secrets, and sets up the command's environment. */
int relay_enter_supervisor(struct session *session);

/* In the keeper, when `relay_end` has something to read. If it fails, the link closes. */
void relay_start(const struct session *session);

/* In the keeper: ends the relay, if there is one, and frees session->relay. */
void relay_finish(struct session *session);
