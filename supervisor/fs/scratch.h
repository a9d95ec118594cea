/* Which entries of the shared scratch folders, such as /tmp and /dev/shm, the run made itself. */
#pragma once

#include "policy/base/map.h"
#include "policy/verdict/files.h"
#include "supervisor/fs/entry.h"

enum {
    SCRATCH_MAX_ENTRIES = 1 << 20, /* at one time */
    SCRATCH_RECENT = 1024,
};

struct scratch_entries {
    pthread_mutex_t lock;
    struct map made; /* path to struct identity */
    /* A ring of the latest files that have lost their name. The run may still hold them open. */
    struct identity recent[SCRATCH_RECENT];
    size_t recent_count;
};

/* Who made the entry directly in the scratch folder `folder` that is or holds `entry`. */
enum scratch_owner scratch_owner_of(struct scratch_entries *scratch, const char *folder,
                                    const struct entry *entry);

/* Call it when a change has made, replaced or removed `entry`. Deeper entries are ignored. */
void scratch_update(struct scratch_entries *scratch, const char *folder, const struct entry *entry);

/* Records a file that the run made without a name, with O_TMPFILE. */
void scratch_adopt(struct scratch_entries *scratch, int fd);
