/* A client's connection to a live session, and the terms that the session was started with. */
#pragma once

#include "policy/rules/renewal.h"
#include "supervisor/launch/server.h"
#include "tools/session/registry.h"

/* The first client writes these, and the supervisor shows them to each later one. */
struct terms {
    int64_t started; /* in seconds since 1970 */
    pid_t owner;     /* or 0 */
    struct settings_digest rules;
    uint64_t stamp; /* of the settings files: see struct session_plan */
    bool has_policy_words;
    bool advises_keys;
    enum run_backend backend;
    unsigned assumed_kernel;
    struct limit limits[LIMIT_COUNT];
};

/* The words that go with the terms. A path that was not given is empty. */
enum terms_word {
    TERMS_PROJECT,
    TERMS_START, /* where the first command was given: under --project, maybe below that */
    TERMS_AUDIT_PATH,
    TERMS_STATS_PATH,
    TERMS_POLICY_WORDS, /* and all that follow: the policy options */
};

struct connection {
    int socket;
    struct packet packet; /* the greeting, which the rest comes from */
    struct greeting greeting;
    struct terms terms;
    char **words;
    int messages; /* what the session writes to its standard error; it never blocks */
};

#define AUTO_CONNECTION CLEANUP(connection_close)
#define CONNECTION_NONE              \
    {                                \
        .socket = -1, .messages = -1 \
    }
void connection_close(struct connection *connection);

/* Fails with -ECONNREFUSED if there is no such session. For any other failure it says why. */
int connection_open(const struct place *place, struct connection *connection);

/* The same for a socket that is connected already, which it takes. */
int connection_greet(const struct place *place, int socket, struct connection *connection);

/* Prints what has come from a session's standard error, or else all until the session has gone. */
void connection_print_messages(int messages, bool waits_for_end);

/* Prints the text of a REPLY_STATUS, and returns its status. -EPIPE for any other packet. */
int connection_take_status(const struct packet *reply);

/* Ends the session, and waits until it has gone. */
void connection_end_session(struct connection *connection);
