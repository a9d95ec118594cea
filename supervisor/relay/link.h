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
    LINK_QUESTION,     /* with a pipe for the answer: may the target's client name `text`? */
    LINK_IS_SERVER,    /* likewise: is `text` an allowed name for the target's address? */
    LINK_FAULT,        /* the connection was ended because of `text` */
    LINK_UNSENT,       /* it was reset before the server had taken all that the client sent */
    LINK_REQUEST,      /* with a pipe for the answer, in a link_request: may it be sent? */
    LINK_UNREAD_TLS,   /* likewise: may TLS to the server name `text` pass undecrypted? */
    LINK_UNREAD_OTHER, /* likewise: may a protocol pass that is neither HTTP nor TLS? */
    LINK_TRANSFER,     /* the connection has ended, after `sent` and `received` bytes */
};

/* Where a connection goes, and whose it is. The relay hands it back with each question. */
struct link_target {
    struct endpoint endpoint; /* as the client gave it */
    struct in6_addr reached;  /* differs from that if it stands for a name, and no proxy is used */
    char host[DOMAIN_MAX_NAME + 1]; /* the allowed name that led there, or "" */
    bool is_listed;                 /* the address itself is allowed, so `host` need not be */
    bool checks_names;
    bool is_proxied;
    bool is_forwarded; /* the socket leads to the proxy, with no tunnel: see forward.h */
    bool is_own_proxy; /* httpProxyPort or socksProxyPort: the requests are for other hosts */
    bool is_logged;
    bool has_request_rules; /* the run has some, so any request may name a host with rules */
    bool is_restricted;     /* some are on a host at this address */
    pid_t pid;
    char exe[PATH_MAX]; /* last, since only its used part is sent */
};

struct link_message {
    enum link_kind kind;
    unsigned long count;
    char text[DOMAIN_MAX_NAME + 1];
    char server_name[DOMAIN_MAX_NAME + 1]; /* of the connection's TLS, or "" */
    uint64_t sent, received;
    struct link_target target;
};

enum {
    LINK_MAX_FDS = 2,
    LINK_MAX_METHOD = 64,
    LINK_MAX_TARGET = 16 << 10,
    LINK_MAX_REASON = 2048,
};

/* What follows the message of LINK_REQUEST: see http_summary. Its strings hold no masked value. */
struct link_request {
    char method[LINK_MAX_METHOD + 1];
    char host[DOMAIN_MAX_NAME + 1];
    char target_host[DOMAIN_MAX_NAME + 1];
    uint16_t target_port;
    bool has_body;
    bool has_override;
    bool is_upgrade;
    bool is_host_refused;
    bool is_cut;                      /* one of the strings did not fit */
    char target[LINK_MAX_TARGET + 1]; /* last, since only its used part is sent */
};

struct link_fds {
    int at[LINK_MAX_FDS]; /* -1 past the last */
};

#define LINK_NO_FDS ((struct link_fds){{-1, -1}})
#define AUTO_LINK_FDS CLEANUP(link_close_fds)

void link_close_fds(struct link_fds *fds);

int link_send(int link, const struct link_message *message, struct link_fds fds);

/*
 * -EPIPE once the other end has gone. Each string ends in a NUL. `request` is set for LINK_REQUEST,
 * and is NULL in the relay.
 */
int link_receive(int link, struct link_message *message, struct link_request *request,
                 struct link_fds *fds);

/* Sends a message, `fd` unless it is -1, and a new pipe. Returns the end to await an answer on. */
int link_ask(int link, const struct link_message *message, int fd);

/* Sends LINK_REQUEST and awaits the answer. The reason for a refusal is added to `why`. */
int link_ask_request(int link, const struct link_message *message,
                     const struct link_request *request, struct buffer *why);

/* The answer to LINK_TUNNEL if the proxy should be sent plain requests instead. */
#define LINK_NO_TUNNEL (-EPROTONOSUPPORT)

/* An answer is 0 or a negative errno. One that never comes reads as -EPIPE. */
void link_answer(int pipe, int answer);
int link_await(int pipe);

/* Answers LINK_REQUEST with -EACCES. The reason is cut at LINK_MAX_REASON bytes. */
void link_refuse(int pipe, const char *reason);
