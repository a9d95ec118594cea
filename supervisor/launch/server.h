/* The supervisor's side of a session's socket: who may connect, their requests, and the end. */
#pragma once

#include "supervisor/launch/launch.h"
#include "supervisor/launch/packet.h"

struct server;

/* What the client that starts a session prepares for it. */
struct session_setup {
    int listener;
    int starter;  /* the other end is the starter's standard input */
    int messages; /* the reading end of the session's standard error */
    int owner;    /* a pidfd: the session ends with that process. Or -1 */
    int folder;   /* holds the next two, which the session removes as it ends */
    const char *socket_name;
    const char *lock_name;
    int idle_seconds;
    const void *terms; /* for clients: the supervisor only hands them on */
    size_t terms_size;
    char **terms_words;
};

/* The body of REPLY_GREETING starts with this. The terms follow, and `messages` comes with it. */
struct greeting {
    int64_t supervisor;
    uint32_t running; /* commands */
    uint32_t has_masks;
};

/* Starts to serve clients. The session ends when the server makes the starter exit. */
int server_start(const struct launch *launch, struct server **server);

/* Takes no more requests. */
void server_close(struct server *server);

/* Call it once the tree has ended. Waits until each request has had its reply. */
void server_finish(struct server *server);

/* Removes the session's files. Only the last holder of its lock may. */
void server_remove_files(const struct session_setup *setup);
