/*
 * Moves the bytes of one connection both ways, past its inspector. A side is read only once all
 * that it sent before has been written, so at most one read's worth waits in each direction.
 */
#pragma once

#include "supervisor/relay/inspect.h"
#include "supervisor/relay/pipes.h"
#include "supervisor/relay/timeouts.h"
#include "supervisor/relay/tls/tls.h"
#include "supervisor/relay/workers.h"

#include <poll.h>

enum {
    PUMP_READ_SIZE = 64 << 10,
};

/* What all connections share. */
struct pumps {
    struct pipes pipes;
    struct workers workers;
    atomic_bool is_ending;       /* the run is over */
    _Atomic int64_t deadline_ms; /* 0 until LINK_HURRY */
};

/* One direction. What is in the pipe goes before what is in the queue. */
struct pump_flow {
    enum http_side side;
    struct stream *from;
    struct stream *to;
    int pipe[2];
    size_t piped;
    struct buffer queue;
    size_t sent;
    struct pollfd wait; /* without events, the next step may be tried now */
    bool has_ended;     /* nothing more is read */
    bool is_cut;        /* it ended in an error, so the other side gets a reset and no FIN */
    bool is_done;
};

struct pump {
    struct pumps *pumps;
    struct stream *client;
    struct stream *server;
    struct inspect *inspect;
    /* Called if the client's last byte and its end have been written to the server's socket. */
    void (*uploaded)(void *context);
    /* Called when the inspector has refused something, before the client is told. */
    void (*refused)(void *context);
    void *context;

    /* The rest is zero at first. */
    struct pump_flow flows[2]; /* by side */
    uint64_t sent, received;   /* written to the server, and read from it */
    uint64_t bulk_start; /* what had been received at the client's last bytes, or the last pause */
    bool batches;
    bool has_moved;         /* since the last check for a timeout */
    int last_unsent;        /* in the server's socket at that check; a change counts as movement */
    int64_t still_since_ms; /* 0 before the first check */
    bool is_broken;
    bool is_refused;
    bool owes_refusal; /* to be sent once the earlier requests have been answered */
    bool is_terminating;
    bool has_uploaded;
    bool has_given_up;
    bool is_server_drained;
    bool keeps_alive;
};

enum pump_end {
    PUMP_WAITING,   /* run it again when one of `waits` is ready */
    PUMP_CLOSED,    /* both sides ended their writing */
    PUMP_BROKEN,    /* one side failed, or the run is over */
    PUMP_GAVE_UP,   /* likewise, and the server has not taken all that the client sent */
    PUMP_TERMINATE, /* as INSPECT_TERMINATE */
};

/* Before the first run, and again once the streams have TLS on top. */
void pump_prepare(struct pump *it);
void pump_clear(struct pump *it);

/* Goes on until the connection ends or has nothing to do. An unused wait has the descriptor -1. */
enum pump_end pump_run(struct pump *it, struct pollfd waits[static 2]);
