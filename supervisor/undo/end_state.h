/* The end state: how a run left each file that it touched. It makes later edits recognizable. */
#pragma once

#include "supervisor/undo/inventory.h"

enum {
    END_STATE_MAX_DIGESTED = 16 << 20, /* a larger file is known by its times alone */
    /* A run that is killed outright leaves no end state, only the time of its last heartbeat. */
    END_STATE_HEARTBEAT_MILLISECONDS = 50,
    END_STATE_GRACE_MILLISECONDS = 250,
    END_STATE_ROUNDING_MILLISECONDS = 20, /* some file systems round times down */
    NANOSECONDS_PER_MILLISECOND = 1000000,
};

#define END_STATE_FILE "seal"
#define END_STATE_NO_TIME UINT64_MAX /* no file matches an entry with this time */

struct end_entry {
    uint32_t number;
    uint32_t node; /* or 0 */
    uint64_t mode, owner, size, modified, changed;
    uint64_t digest; /* of contents and xattrs; 0 if there is none */
};

struct end_state {
    struct map places;
    bool exists;
    uint64_t written; /* when, by the clock that stamps files */
    uint64_t killed;  /* for a late end state: changes after this moment are not the run's */
    bool is_early;    /* a scratch run is being undone: every change counts as the run's */
};

#define AUTO_END_STATE CLEANUP(end_state_free)

void end_state_free(struct end_state *end_state);

/* Creates the file for the end state in advance, since a full disk may have no inode left. */
int end_state_prepare(int folder);

/* A missing file is no error. Afterwards the journal's nodes point into `end_state`. */
int end_state_read(struct end_state *end_state, struct journal *journal);
int end_state_parse(struct end_state *end_state, struct journal *journal,
                    const struct buffer *file);

/*
 * Atomically stores the inventory as the end state. It returns only when a further change to any
 * file would get a new timestamp, which may take a tick of the clock.
 */
int end_state_write(struct inventory *inventory);

/* The last moment at which a run without an end state may have changed something. */
uint64_t end_state_last_sign_of_life(const struct journal *journal);

const struct end_entry *end_state_find(const struct end_state *end_state, const struct item *item);

/* False if the item is the store's hard link to a deleted file, and its contents have changed. */
bool end_state_link_is_whole(struct inventory *inventory, const struct item *item);

/*
 * Whether an undo should recreate a node that was not found. It should not if another program
 * removed it during the run, from a name that the run did not touch.
 */
bool end_state_wants_back(const struct end_state *end_state, const struct undo_node *node);

/*
 * Whether a file, or anything in a folder, changed after `moment` or cannot be examined.
 * A missing name has not changed.
 */
bool end_state_has_changed(int folder, const char *name, uint64_t moment);

/* Whether an undo deletes or rewrites the item. A file that only moves back keeps any edit. */
bool end_state_is_at_stake(const struct item *item);

/* Whether an item is still as the run left it. */
bool end_state_matches(struct inventory *inventory, const struct item *item,
                       const struct end_entry *at_end);
