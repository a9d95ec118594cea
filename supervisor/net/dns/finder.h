/*
 * The lookups that a connect has to wait for. Each runs on a thread of its own, so that the caller
 * can take a signal or die meanwhile, and finds the same lookup when its call restarts.
 */
#pragma once

#include "supervisor/core/call.h"

#include <netinet/in.h>

enum {
    FINDER_MAX_ADDRESSES = 16,
};

enum finder_source {
    FINDER_DNS,  /* the host's name servers alone */
    FINDER_LIBC, /* as the user's other programs would look it up */
};

/* None has been judged. */
struct findings {
    size_t count;
    struct in6_addr addresses[FINDER_MAX_ADDRESSES];
};

struct finder;

struct finder *finder_new(void);
void finder_free(struct finder *finder);

/*
 * A name that does not resolve gives 0 and no address. If the call `may_restart`, a signal for the
 * caller gives CALL_REPEAT; if not, the signal waits for the lookup.
 */
int finder_find(struct finder *finder, struct call *call, enum finder_source source,
                const char *name, bool may_restart, struct findings *findings);
