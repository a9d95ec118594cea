/*
 * How long the last bytes of a connection may stand still, once one side has failed or the run is
 * over. Until then there is no limit, since the program can give up for itself.
 */
#pragma once

enum {
    UPLOAD_TIMEOUT_SECONDS = 30,  /* if the server is still to get some of the client's bytes */
    FAILED_TIMEOUT_MS = 5000,     /* otherwise, after one side has failed */
    ENDING_TIMEOUT_MS = 500,      /* otherwise, after the run has ended */
    HURRY_TIMEOUT_MS = 200,       /* after LINK_HURRY, moving or not: enough for one more turn */
    DISCARD_TIMEOUT_SECONDS = 30, /* for the upload of a refused client, moving or not */
    KEEPALIVE_SECONDS = 30,
    STAY_MS = 50,  /* how long a worker that is not needed elsewhere waits for more bytes */
    CHECK_MS = 10, /* between checks of a socket's send queue, which poll cannot wait for */
    BATCH_MS = 1,  /* the longest wait for a batch of a bulk download */
};
