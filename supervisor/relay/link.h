/* What the supervisor and the relay say to each other, over a pair of SOCK_SEQPACKET sockets. */
#pragma once

#include "policy/base/passing.h"
#include "policy/net/domain.h"
#include "policy/policy.h"

#include <limits.h>
#include <sys/types.h>

enum link_kind {
    /* To the relay. */
    LINK_TUNNEL, /* with a socket to a proxy, and a pipe for the answer: ask it for the target */
    LINK_CARRY,  /* with the server's socket and the client's */
    LINK_END,    /* the run is over, after `count` of LINK_CARRY */
    LINK_HURRY,  /* after LINK_END: give up on what has not been sent yet */
    /* To the supervisor. */
    LINK_QUESTION,  /* with a pipe for the answer: may the target's client name `text`? */
    LINK_IS_SERVER, /* likewise: is `text` an allowed name for the target's address? */
    LINK_FAULT,     /* the connection was ended because of `text` */
    LINK_UNSENT,    /* it was reset before the server had taken all that the client sent */
};

/* Where a connection goes, and whose it is. The relay hands it back with each question. */
struct link_target {
    struct endpoint endpoint;       /* as the client gave it */
    char host[DOMAIN_MAX_NAME + 1]; /* the allowed name that led there, or "" */
    bool checks_names;
    bool is_proxied;
    bool is_forwarded; /* the socket leads to the proxy, with no tunnel: see forward.h */
    pid_t pid;
    char exe[PATH_MAX]; /* last, since only its used part is sent */
};

struct link_message {
    enum link_kind kind;
    unsigned long count;
    char text[DOMAIN_MAX_NAME + 1];
    struct link_target target;
};

enum {
    LINK_MAX_FDS = 2,
};

struct link_fds {
    int at[LINK_MAX_FDS]; /* -1 past the last */
};

#define LINK_NO_FDS ((struct link_fds){{-1, -1}})
#define AUTO_LINK_FDS CLEANUP(link_close_fds)

void link_close_fds(struct link_fds *fds);

int link_send(int link, const struct link_message *message, struct link_fds fds);

/* -EPIPE once the other end has gone. Each string of the message ends in a NUL. */
int link_receive(int link, struct link_message *message, struct link_fds *fds);

/* Sends a message, `fd` unless it is -1, and a new pipe. Returns the end to await an answer on. */
int link_ask(int link, const struct link_message *message, int fd);

/* The answer to LINK_TUNNEL if the proxy should be sent plain requests instead. */
#define LINK_NO_TUNNEL (-EPROTONOSUPPORT)

/* An answer is 0 or a negative errno. One that never comes reads as -EPIPE. */
void link_answer(int pipe, int answer);
int link_await(int pipe);
