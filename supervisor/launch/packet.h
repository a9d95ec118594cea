/*
 * The messages of a session, on Unix stream sockets: between a client and the supervisor, and from
 * there to a command's leader. A packet has a kind, a structure, a list of words and descriptors.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/base/passing.h"
#include "supervisor/core/options.h"

#include <limits.h>
#include <sys/resource.h>

enum {
    /* Raise it with any change to a packet. The start of a packet's header must never change. */
    PACKET_PROTOCOL = 2,
    PACKET_MAX_SIZE = 16 << 20, /* more than the kernel lets exec take */
    ORDER_MAX_FDS = PASSING_MAX_FDS - 4,
};

enum packet_kind {
    /* From the supervisor to a client. */
    REPLY_GREETING,    /* the first packet: see server.h */
    REPLY_STOPPED,     /* an int: the signal that stopped the command, or SIGCONT */
    REPLY_STATUS,      /* an int: the status to exit with. One word: text for standard error */
    REPLY_LAST_STATUS, /* the same, when the session is ending and will yet say why */
    REPLY_TOO_LATE,    /* the session is ending, and nothing was done */
    REPLY_OUTCOME,     /* a struct outcome, before the status of a command that has a result */

    /* From a client. It makes one request. */
    REQUEST_RUN, /* a struct order; then a struct launch_message for each signal, unframed */
    REQUEST_END,
    REQUEST_RENEW, /* new terms, and then the lists of policy/rules/renewal.h */
    REQUEST_ALLOW, /* the words of `stile allow` */
    PACKET_KINDS,
};

/*
 * A command to run. The words are its arguments and then its environment. The descriptors are its
 * own, and then its folder. Its terminal, its channel and the pidfd of --die-with-parent follow, as
 * far as it has them.
 */
struct order {
    size_t argument_count;
    size_t shown_count; /* so many of the first arguments are only for the history to show */
    size_t fd_count;
    int fd_numbers[ORDER_MAX_FDS]; /* that the command is to have them under */
    bool has_terminal;
    bool has_channel;
    struct run_channel channel;
    bool has_parent;
    bool has_result;
    char result_path[PATH_MAX]; /* absolute, or empty */
    char label[RUN_MAX_LABEL + 1];
    bool ends_background;
    bool quiet;
    bool undoable;
    int64_t undo_limit;
    int64_t timeout;    /* in microseconds, or 0 */
    int64_t kill_after; /* likewise */
    mode_t umask;
    int niceness;
    uint64_t blocked_signals, ignored_signals; /* bit N - 1 stands for signal N */
    struct rlimit limits[RLIMIT_NLIMITS];
};

struct packet {
    enum packet_kind kind;
    const void *body;
    size_t body_size;
    char **words;      /* ends with NULL. To send none, leave it NULL */
    size_t word_count; /* of a received packet */
    int fds[PASSING_MAX_FDS];
    size_t fd_count;
    char *storage; /* of a received packet */
};

/* For a received packet, which owns its words and descriptors. Start with it zeroed. */
#define AUTO_PACKET CLEANUP(packet_free)
void packet_free(struct packet *packet);
void packet_close_fds(struct packet *packet);

int packet_send(int socket, const struct packet *packet);

/* -EPIPE if the other end has gone, -EPROTONOSUPPORT if it speaks another protocol. */
int packet_receive(int socket, struct packet *packet);

/* The packet's structure, or NULL if it is not of this size. */
const void *packet_body(const struct packet *packet, size_t size);

/* Sends an int, and a text unless that is NULL. */
int packet_send_number(int socket, enum packet_kind kind, int number, const char *text);
