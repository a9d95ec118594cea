/*
 * The lookups that a connect has to wait for. Each runs on a thread of its own, so that the caller
 * can take a signal or die meanwhile. When its call restarts, it finds the same lookup.
 */
#pragma once

#include "supervisor/core/call.h"

enum {
    ASYNC_LOOKUP_MAX_ADDRESSES = 16,
};

enum lookup_source {
    LOOKUP_BY_DNS,  /* the host's name servers alone */
    LOOKUP_BY_LIBC, /* as the user's other programs would look it up */
};

struct endpoints {
    size_t count;
    struct endpoint at[ASYNC_LOOKUP_MAX_ADDRESSES];
};

struct async_lookups *async_lookups_new(void);
void async_lookups_free(struct async_lookups *async_lookups);

/*
 * Gives the name's addresses, unjudged, with `port`; none if it does not resolve. If the call
 * `may_restart`, a signal for the caller gives CALL_REPEAT. If not, the signal has to wait.
 */
int async_lookup_wait(struct async_lookups *async_lookups, struct call *call,
                      enum lookup_source source, const char *name, uint16_t port, bool may_restart,
                      struct endpoints *found);
