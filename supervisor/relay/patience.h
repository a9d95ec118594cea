/*
 * How long the last bytes of a connection may stand still, once one side has failed or the run is
 * over. Until then there is no limit, since the program can give up for itself.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PATIENCE_UPLOAD_SECONDS = 30, /* if the server is still to get some of the client's bytes */
};

/* How far the end of the run has come. Zeroed, the run goes on. */
struct ending {
    atomic_bool has_begun;
    _Atomic int64_t deadline_ms; /* 0 until ending_hurry */
};

/* Leaves each connection only a moment more, whether it moves or not. */
void ending_hurry(struct ending *ending);

/* Zeroed, it is ready. */
struct patience {
    bool has_moved; /* set by the caller */
    int unsent;
    int64_t since_ms;
};

/* `unsent` is what the server's socket still holds. A change in it counts as movement. */
bool patience_has_run_out(struct patience *patience, const struct ending *ending, int unsent,
                          bool owes_server);
