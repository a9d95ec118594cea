#include "supervisor/relay/patience.h"

#include "policy/base/clock.h"

enum {
    FAILED_MS = 5000,
    ENDING_MS = 500,
    HURRY_MS = 200, /* for connections that only need their turn */
};

static int64_t now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

void ending_hurry(struct ending *ending)
{
    ending->deadline_ms = now_ms() + HURRY_MS;
}

bool patience_has_run_out(struct patience *patience, const struct ending *ending, int unsent,
                          bool owes_server)
{
    int64_t now = now_ms(), deadline = ending->deadline_ms;
    if (!patience->since_ms || patience->has_moved || patience->unsent != unsent)
        *patience = (struct patience){.unsent = unsent, .since_ms = now};
    int limit = ending->has_begun ? ENDING_MS : FAILED_MS;
    if (owes_server)
        limit = PATIENCE_UPLOAD_SECONDS * 1000;
    return now - patience->since_ms >= limit || (deadline && now >= deadline);
}
