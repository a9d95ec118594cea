/* How a run left what it touched, by which later edits are told from its own. */
#pragma once

#include "supervisor/undo/inventory.h"

enum {
    END_STATE_MAX_DIGESTED = 16 << 20, /* a larger file is known by its times alone */
    /* A run that is killed whole leaves no seal, only the time of its last sign of life. */
    END_STATE_HEARTBEAT_MILLISECONDS = 50,
    END_STATE_GRACE_MILLISECONDS = 250,
    END_STATE_ROUNDING_MILLISECONDS = 20, /* some file systems round times down */
    NANOSECONDS_PER_MILLISECOND = 1000000,
};

#define END_STATE_FILE "seal"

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
    bool is_early;    /* the run is not over, so whatever has changed since is its doing */
};

#define AUTO_END_STATE CLEANUP(end_state_free)

void end_state_free(struct end_state *end_state);

/* Makes the file that the seal will be written to, since a full disk may have no inode left. */
int end_state_prepare(int folder);

/* A missing seal is no error. The journal's nodes borrow from it. */
int end_state_read(struct end_state *end_state, struct journal *journal);
int end_state_parse(struct end_state *end_state, struct journal *journal,
                    const struct buffer *file);

/*
 * Replaces the seal with the present state, at once. It returns only when a further change to any
 * file would be noticed, which may take a tick of the clock.
 */
int end_state_write(struct inventory *inventory);

const struct end_entry *end_state_find(const struct end_state *end_state, const struct item *item);

/* False if the item is the store's link to a deleted file, and its contents have changed. */
bool end_state_link_is_whole(struct inventory *inventory, const struct item *item);

/*
 * Whether a node that was not found is to be made anew. It is not if another program removed it
 * during the run, from a name that the run had left alone.
 */
bool end_state_wants_back(const struct end_state *end_state, const struct node *node);

/* A folder has changed if anything in it has, or cannot be looked at. A missing name has not. */
bool end_state_has_changed(int folder, const char *name, uint64_t moment);

/* Whether an undo deletes or rewrites the item. A file that only moves back keeps any edit. */
bool end_state_is_at_stake(const struct item *item);

/* Whether an item is still as the run left it. */
bool end_state_matches(struct inventory *inventory, const struct item *item,
                       const struct end_entry *at_end);
