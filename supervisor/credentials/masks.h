/* Real credentials, their stand-ins, and the hosts that may have them. No file is read here. */
#pragma once

#include "policy/policy.h"
#include "supervisor/credentials/spelling.h"
#include "supervisor/credentials/swap.h"

enum {
    MASKS_MIN_LENGTH = 6, /* a shorter value, or its stand-in, would turn up in data by chance */
    MASKS_MAX_LENGTH = 64 << 10,
    MASKS_MAX_VALUES = 256,
    MASKS_MAX_SERVERS = 4096, /* remembered by masks_note_given; then all count as given */
};

struct masks *masks_new(void);
/* Also wipes the real values. Takes NULL. */
void masks_free(struct masks *masks);

/*
 * Gives a value a random stand-in of its own length, or the one that it has already. `hosts` is
 * copied; NULL means any. -ERANGE for a length out of bounds, -E2BIG for too many.
 */
int masks_add(struct masks *masks, const char *value, size_t length,
              const struct policy_words *hosts);
size_t masks_count(const struct masks *masks);

/* The swap that replaces every spelling of a real value by a stand-in of the same length. */
const struct swap *masks_hiding(const struct masks *masks);

/*
 * Adds to `swap` a pair (stand-in, real value) for each secret that a server may have. A server
 * that `is_unlisted` gets only the secrets whose hosts name it.
 */
void masks_add_revealing(const struct masks *masks, const char *server, int port, bool is_unlisted,
                         enum spelling spelling, struct swap *swap);

/* Which servers have been given a real value in this run. Safe from any thread. */
void masks_note_given(struct masks *masks, const char *server);
bool masks_were_given(struct masks *masks, const char *server);
