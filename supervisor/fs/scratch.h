/*
 * Which entries of the shared scratch folders, such as /tmp and /dev/shm, the run made itself. In
 * /tmp and /var/tmp, those that earlier runs in the same project made count too, unless the run
 * is isolated.
 */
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
    struct map made; /* path to struct ledger_file */
    /* A ring of the latest files that have lost their name. The run may still hold them open. */
    struct identity recent[SCRATCH_RECENT];
    size_t recent_count;
    int64_t started;        /* by the clock of birth times */
    char program[PATH_MAX]; /* the latest executable that an isolated run made here, or "" */
};

/* Who made the entry directly in the scratch folder `folder` that is or holds `entry`. */
enum scratch_owner scratch_owner_of(struct session *session, const char *folder,
                                    const struct entry *entry);

/*
 * Call it when a change has made, replaced or removed `entry`. `rule` grants its name. If the name
 * `is_gone`, whatever has it by now is another's.
 */
void scratch_update(struct session *session, const struct rule *rule, const struct entry *entry,
                    bool is_gone);

/* Whether that notes a path under this write rule: an entry directly in a shared folder. */
bool scratch_tracks(const struct rule *rule, const char *path);

/* Whether the run is isolated, and only the rule of a scratch folder lets it read at `path`. */
bool scratch_is_shared(struct session *session, const char *path);

/* Whether the run is isolated, and another could have made the symlink at `path`. */
bool scratch_is_foreign_link(struct session *session, const char *path);

/* Call it when the run has made a file executable. */
void scratch_note_program(struct session *session, const char *path);

/* Records a file that the run made without a name, with O_TMPFILE. */
void scratch_adopt(struct scratch_entries *scratch, int fd);

/*
 * Gives isolated runs separate names for semaphores and shared memory. Returns the name that stands
 * in for `name` in the resolved `folder`, to be freed; or NULL if the name itself is used.
 */
char *scratch_private_name(struct session *session, const char *folder, const char *name);

/* At the end of an isolated run, removes the entries that it made. `status` is the run's. */
void scratch_end_isolated(struct session *session, int status);
