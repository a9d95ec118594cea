/* The state that the files of this folder share. A transaction is one git command. */
#pragma once

#include "supervisor/checkout/backup.h"
#include "supervisor/checkout/git_process.h"
#include "supervisor/checkout/own_change.h"
#include "supervisor/checkout/store.h"

enum {
    CHECKOUT_MAX_TRANSACTIONS = 256,
    CHECKOUT_MAX_DRAFTS = 64,   /* in a transaction */
    CHECKOUT_MAX_MARKS = 16384, /* files in the store that a session adds for what it may change */
};

/* A protected file that git is writing, in memory. */
struct draft {
    char *path;
    int memory;
    struct identity identity;
    mode_t mode;
    bool is_hook;
    struct own_mark replaces; /* what was at the path when the guard refused the open */
};

struct transaction {
    pid_t leader;
    int process; /* its folder in /proc */
    struct transaction *_Atomic next;
    _Atomic pid_t caller; /* the last process that made a change */
    pid_t callers_parent;
    struct git_process role; /* of that process */
    unsigned locks;          /* index.lock files that it holds */
    struct backup backup;
    ARRAY(struct draft) drafts;
    struct map unlinked; /* paths that git believes it has deleted, to a bool: is it a hook */
    struct wanted wanted;
    char *blocked;   /* a path that it was refused, and that no approval would admit */
    int blocked_by;  /* the error, unless it was a rule */
    bool has_put;    /* it has changed a protected file */
    bool has_failed; /* all has been put back, and it may change nothing more */
};

struct checkouts {
    struct command *command;
    int store;
    int64_t started;       /* in nanoseconds since 1970 */
    bool lifts_names;      /* the policy has an allowProtected rule */
    pthread_mutex_t mutex; /* taken after the tree lock and before the guard's locks */
    atomic_uint count;
    /*
     * The shared tree lock is enough to walk this list and read `process` and `caller`: a new one
     * is put at the head, complete, and one is taken out only under the exclusive tree lock.
     */
    struct transaction *_Atomic transactions;
    struct map written; /* protected paths that the run itself has changed */
    size_t marks;
};

/* False if transaction_of is sure to return NULL. Hold the tree lock; the mutex is not needed. */
bool transaction_is_possible(struct checkouts *checkouts, struct call *call);

/* The caller's transaction, or NULL. With `may_begin`, one is begun if the caller is such a git. */
struct transaction *transaction_of(struct checkouts *checkouts, struct call *call, bool may_begin);

/* Whether it has been kept from something, so that it must not be recorded. */
bool transaction_is_spoiled(const struct transaction *transaction);

/* Notes a refusal that no approval would lift. */
void transaction_block(struct transaction *transaction, const char *path, int error);

/* Puts everything back, stores what was wanted, and reports. Hold the tree lock exclusively. */
void transaction_fail(struct checkouts *checkouts, struct transaction *transaction,
                      struct call *call);

/* Ends git, where it might otherwise go on and exit with 0. */
void transaction_stop_git(const struct transaction *transaction);

/* Drops the transactions whose git has gone, and fails the unfinished ones. Hold no lock. */
void transactions_reap(struct checkouts *checkouts);

/* protected.c: deals with a change that the guard refused git by `rule`, and returns its result. */
int protected_take_over(struct checkouts *checkouts, struct transaction *transaction,
                        struct change *change);

/* Whether that can be done for a change and the rule that refused it. */
bool protected_can_take_over(const struct change *change);

/* present.c: notes the versions that the user has on disk, and those that the run puts there. */
void present_note_project(struct checkouts *checkouts);
void present_before_change(struct checkouts *checkouts, const struct change *change);
void present_before_deletion(struct checkouts *checkouts, const struct entry *entry);
void present_command_ended(struct checkouts *checkouts);
bool present_is_protected(const struct checkouts *checkouts, const char *path);
