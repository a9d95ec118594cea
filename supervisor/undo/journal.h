/*
 * The journal records what the tree was like before a run, as far as the run has touched it. A node
 * is a file or folder that is older than the run, identified by its inode. A slot is a name in such
 * a folder, with the node that it held.
 *
 * The journal does not say what the run did, only what to return to. Each record is written before
 * its change, so the journal stays valid wherever the run or an undo is killed.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "supervisor/core/identity.h"
#include "supervisor/undo/record.h"
#include "supervisor/undo/room.h"

/* These values, like the kinds of record, are part of the format. */
enum node_mark {
    NODE_DESCRIBED = 1 << 0, /* its attributes are saved */
    NODE_COPIED = 1 << 1,    /* and its contents */
    NODE_ALTERED = 1 << 2,   /* the run may have changed its mode, owner, times or attributes */
    NODE_WRITTEN = 1 << 3,   /* or its contents */
    NODE_DROPPED = 1 << 4,   /* or deleted it */
    NODE_GONE = 1 << 5,      /* it was deleted, and its inode number may be reused */
    NODE_RESTORING = 1 << 6,
    NODE_RESTORED = 1 << 7,
    NODE_DISOWNED = 1 << 8, /* treated as deleted; the moved inode counts as new */
    NODE_RELISTED = 1 << 9, /* in a merge: a folder whose names, and so times, a run has changed */
};

enum slot_mark {
    SLOT_TOUCHED = 1 << 0,  /* the run may have put something else there */
    SLOT_PARKING = 1 << 1,  /* a temporary name that an undo uses */
    SLOT_REFILLED = 1 << 2, /* an undo has begun to recreate the original there */
};

/*
 * Where a merged journal finds a saved file: a run's number, or 0 for none, and a node of that run.
 */
struct undo_source {
    uint32_t run, node;
};

/* What an undo of later runs could not put back as it was: ctimes, and inode numbers. */
struct undo_trace {
    uint64_t began, ended;    /* by the clock that stamps files */
    struct identity from, to; /* of a file with hard links that it recreated, or zero */
};

struct undo_paths {
    const char **items;
    size_t count, capacity;
};

struct undo_node {
    uint32_t id; /* from 1, which is the root; a folder's is below those of what it held */
    unsigned marks;
    struct stat before;
    struct identity identity; /* the present one */
    const char *link_text;
    const char *xattrs; /* as attributes_read gives them */
    size_t xattrs_length;
    unsigned inode_flags;
    uint64_t digest; /* of its copy; 0 if there is none, or in format 1 */
    struct undo_source copy, kept;
    uint32_t name_count;      /* of the slots that held it */
    bool has_left;            /* the run may have taken one of those names from it */
    bool was_remade;          /* an undo has recreated it */
    struct undo_slot *origin; /* the first of its names; NULL for the root */
    struct undo_slot *slots;  /* of a folder */

    struct item *item;              /* where an inventory found it */
    const struct end_entry *at_end; /* how the run left it */
    bool is_damaged;                /* a check found that its copy cannot be used */
};

struct undo_slot {
    struct undo_node *folder;
    const char *name;
    struct undo_node *original; /* or NULL if the name was free */
    unsigned marks;
    struct undo_slot *next;
    struct item *item; /* what an inventory found there */
};

struct journal {
    int folder; /* of this run in the store; borrowed */
    int fd;
    size_t size;
    const char *cwd;
    const char *command;
    uint64_t started;   /* by the clock that stamps files */
    uint64_t new_since; /* files born before this are not the run's; earlier than `started` in some
                           sessions */
    bool is_undoing;
    uint64_t undo_began;
    ARRAY(struct undo_trace) undo_traces;
    uint32_t first_merged;   /* the number of the first run, if this is a merge of runs */
    struct undo_paths paths; /* of a merge, those chosen; of a run, those already taken back */
    struct buffer unstored;  /* a merge is made in memory */
    ARRAY(struct undo_node *) nodes;
    struct map identities; /* to a pointer to the node */
    struct map slots;
    struct map disowned; /* identities */
    struct room room;
    bool is_saving; /* records now reserve space; at other times they may use it */
    struct arena arena;
};

#define JOURNAL_NONE ((struct journal){.folder = -1, .fd = -1})
#define AUTO_JOURNAL CLEANUP(journal_free)
#define JOURNAL_FILE "journal"

enum {
    JOURNAL_NAME_SIZE = 40,
};

void journal_free(struct journal *journal);
int journal_create(struct journal *journal, int folder, const char *cwd, const char *command);

/* Starts a journal in memory, which journal_store can later put in a folder. */
int journal_start(struct journal *journal, const char *cwd, const char *command, uint64_t started,
                  uint32_t first_merged);
int journal_store(struct journal *journal, int folder);

/* Reads a journal, which can then be added to. Errors are those of record_next, or of reading. */
int journal_open(struct journal *journal, int folder);
int journal_parse(struct journal *journal, const struct buffer *file);

struct undo_node *journal_node(const struct journal *journal, uint64_t id);
struct undo_node *journal_find_node(const struct journal *journal, const struct stat *status);
struct undo_slot *journal_find_slot(const struct journal *journal, const struct undo_node *folder,
                                    const char *name);

/* Each of these writes a record, unless it would say nothing new, and applies it in memory. */
int journal_add_node(struct journal *journal, const struct stat *status, const char *link_text,
                     struct undo_node **node);
int journal_add_slot(struct journal *journal, const struct undo_node *folder, const char *name,
                     const struct undo_node *original, unsigned marks);
int journal_describe(struct journal *journal, struct undo_node *node, const struct buffer *xattrs,
                     unsigned inode_flags);
int journal_mark(struct journal *journal, struct undo_node *node, unsigned marks);
int journal_mark_copied(struct journal *journal, struct undo_node *node, uint64_t digest);
int journal_bind(struct journal *journal, struct undo_node *node, const struct stat *status);
int journal_borrow(struct journal *journal, struct undo_node *node, struct undo_source copy,
                   struct undo_source kept);
int journal_set_new_since(struct journal *journal, uint64_t moment);
int journal_add_path(struct journal *journal, const char *path);
int journal_add_undo_trace(struct journal *journal, struct undo_trace trace);
int journal_begin_undo(struct journal *journal);

/* The names in the store of a node's copy, and of the hard link that keeps its inode. */
const char *journal_copy_name(const struct undo_node *node, char name[static JOURNAL_NAME_SIZE]);
const char *journal_kept_name(const struct undo_node *node, char name[static JOURNAL_NAME_SIZE]);

int journal_open_copy(const struct journal *journal, const struct undo_node *node);

/* Whether the journal and the store hold enough to recreate a node. */
bool journal_can_remake(const struct undo_node *node);

/* A slot's path before the run, for the caller to free. */
char *journal_path(const struct undo_slot *slot);
