/* Which entries of the shared scratch folders, such as /tmp and /dev/shm, the run made itself. */
#pragma once

#include "policy/base/map.h"
#include "supervisor/core/identity.h"
#include "supervisor/fs/entry.h"

enum {
    SCRATCH_MAX_ENTRIES = 1 << 20, /* at one time */
    SCRATCH_RECENT = 1024,
};

struct scratch {
    pthread_mutex_t lock;
    struct map made; /* path to struct identity */
    /* The latest that have no name any more, which the run may still hold open. */
    struct identity recent[SCRATCH_RECENT];
    size_t recent_count;
};

enum scratch_owner {
    SCRATCH_RUN, /* the run made it, or is about to */
    SCRATCH_HOST,
    SCRATCH_FULL, /* it would be new, and no more can be tracked */
};

/* Whose `entry` is. It lies below the scratch folder `folder`. */
enum scratch_owner scratch_owner_of(struct scratch *scratch, const char *folder,
                                    const struct entry *entry);

/* Call it when a change has made, replaced or removed `entry`. Deeper entries are ignored. */
void scratch_update(struct scratch *scratch, const char *folder, const struct entry *entry);

/* For a file that the run made without a name. */
void scratch_adopt(struct scratch *scratch, int fd);
