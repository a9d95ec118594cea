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
#define END_STATE_FIRST_NEW (UINT32_C(1) << 31) /* the numbers of new files start here */
#define END_STATE_NO_TIME UINT64_MAX            /* no file matches an entry with this time */

struct end_entry {
    uint32_t number;
    uint32_t node; /* or 0 */
    uint64_t mode, owner, size, modified, changed;
    uint64_t digest;          /* of contents and xattrs; 0 if there is none */
    struct identity identity; /* zero if the file does not say, as in format 1 */

    const struct end_entry *parent; /* NULL for the root, and for a link in the store */
    const char *name;
};

/* An edit between two merged runs. */
struct end_edit {
    const char *path, *what;
};

struct end_state {
    struct map places;
    struct map folders;                      /* from a number to a pointer to the entry */
    ARRAY(const struct end_entry *) entries; /* each after its parent */
    ARRAY(struct end_edit) edits;
    struct arena arena;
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

/* The parts of that, for a merge: the first line, the entries, and the end make up the bytes. */
struct end_entry end_state_entry_of(const struct stat *status);
void end_state_add_entry(struct buffer *out, uint32_t folder, const char *name,
                         const struct end_entry *entry);
void end_state_add_end(struct buffer *out, const struct journal *journal);
int end_state_store(int folder, const struct buffer *bytes);

/* An entry's path, for the caller to free. */
char *end_state_path(const struct end_entry *entry);

/* Whether a later run found its node as `at_end` describes it. */
bool end_state_was_as_left(const struct journal *journal, const struct undo_node *node,
                           const struct end_entry *at_end);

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
