/* Starts a session: a run of the starter, detached from the client that happens to be first. */
#pragma once

#include "tools/session/client.h"
#include "tools/session/connection.h"

/* What a session is started with, and keeps if it has to start anew. */
struct start_options {
    struct terms terms;
    char *audit_path, *stats_path; /* absolute, or empty */
    char **policy_words;           /* or NULL */
};

/* Hands `lock` to the new session and connects to that. Says why if it cannot. */
int session_start(const struct place *place, int *lock, const struct session_plan *plan,
                  struct start_options *chosen, struct connection *connection);
