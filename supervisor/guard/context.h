/* What the guard remembers for a session, and the context in which it judges one change. */
#pragma once

#include "policy/names/protected.h"
#include "supervisor/fs/lock.h"
#include "supervisor/guard/guard.h"
#include "supervisor/guard/targets.h"
#include "supervisor/guard/tree_view.h"

#include <time.h>

struct repositories {
    struct map roots;    /* worktree or git directory path, to its struct known_root */
    struct map git_dirs; /* identity of each folder that has been a git directory, to its birth */
    struct map searched; /* paths of the folders that were looked at for a repository */
    time_t searched_since;
    struct targets targets;
    struct target_share global; /* targets of the global config; its owner is "" */
    char *own_configs[2];
};

struct creators {
    struct map folders;  /* identity to the record of a folder that the run made */
    struct map programs; /* each executable that made one */
    struct made_folder *oldest, *newest;
    bool has_forgotten; /* CREATORS_MAX_FOLDERS has been passed */
};

struct guard {
    const struct session *session;
    const char *tmpdir;
    bool has_throwaway;
    atomic_uint duplicated_stages; /* see guard_call_begins */
    /*
     * Held from guard_check to guard_finish, and taken after the tree lock. A change that may make
     * or unmake a git directory holds it exclusively, since that gives other paths a new role.
     */
    pthread_rwlock_t change_lock;
    pthread_rwlock_t table_lock; /* protects the fields below; taken last */
    bool has_started;
    /* In a session, the user changes files from outside too, so the guard looks again in rounds. */
    uint64_t round;
    int64_t round_ends_ms;
    struct repositories repositories;
    struct creators creators;
    struct map aliases;       /* case-folded target of a protected symlink, to the link's path */
    struct map linked;        /* identity of a protected file with several names, to its path */
    struct map deleted_hooks; /* see rewrite.h: path to who deleted it */
    struct staging *staging;
};

struct guard_context {
    struct guard *guard;
    struct call *call; /* NULL once the caller is gone */
    struct tree_view view;
    /*
     * The table lock is shared, so no check may add to the guard's tables. One that would need to
     * must fail, and the change is then judged again under the exclusive lock.
     */
    bool only_reads;

    /* What the checks have found. */
    const struct rule *rule;
    struct buffer detail;
    struct buffer subject;
    bool flagged;
    bool must_act;          /* stage the open, or publish `contents` in place of the rename */
    struct buffer contents; /* what was judged */
    struct map moved_roots; /* the new paths of the repositories that a rename carries */
    bool changes_nothing;   /* the call succeeds without being made */
    bool stages_hook;       /* the staged file may only get the bytes that it has now */
    bool keeps_attributes;  /* a rename's copy gets those of the file that it replaces */
    bool moves_targets;
    bool leaves_guard;   /* a rename moves a config, hook or manager's file out of the guard */
    bool sets_inputs;    /* a new config names input files, such as a commit template */
    bool needs_copies;   /* control files that come under guard must be replaced with copies */
    bool makes_copies;   /* the checks passed once; this second pass makes those copies */
    const char *cap_met; /* names the cap that made a staged open fail */
};

/* Holds the table lock exclusively to the end of the block. */
#define GUARD_LOCKED(guard) \
    AUTO_UNLOCK pthread_rwlock_t *held_tables = RWLOCK_EXCLUSIVE(&(guard)->table_lock)

#define AUTO_GUARD_CONTEXT CLEANUP(guard_context_release)

void guard_context_release(struct guard_context *ctx);

/* Forgets what the git guard has found, so that it can judge the same change again. */
void guard_restart(struct guard_context *ctx);

#define GUARD_TOO_DEEP "a folder is searched to a depth of 512"
#define GUARD_TOO_MANY_TARGETS "repositories may lead to 1048576 paths and files in one run"

/* Notes a refusal and returns -EACCES. `detail` may be NULL. */
int guard_refuse(struct guard_context *ctx, const struct rule *rule, const char *detail);

/* The policy that the present call is judged under. */
const struct policy *guard_policy(const struct guard *guard);

/*
 * Whether a folder is still the one whose birth was noted, and not one that reuses its inode. Only
 * a session notes births; `birth` is 0 otherwise.
 */
int64_t guard_birth(const struct guard_context *ctx, const char *folder);
bool guard_is_same_folder(const struct guard_context *ctx, const char *folder, int64_t birth);

/* Whether a path is in $TMPDIR or in a throwaway place, where nothing is guarded. */
bool guard_in_tmpdir(const struct guard *guard, const char *path);
bool guard_may_read(const struct guard *guard, const struct entry *entry);
bool guard_may_write(const struct guard *guard, const char *path);

/* False with filesystem.allowGitConfig. */
bool guard_covers_config(const struct guard *guard);

/* Whether the git guard judges an entry: it has a name in the file tree, outside $TMPDIR. */
bool guard_covers(const struct guard *guard, const struct entry *entry);

/* The kinds of target at a path, ignoring case. */
unsigned guard_targets_at(const struct guard *guard, const char *path);

/* Whether the last component of a path is `word`, or one of `words` up to NULL, ignoring case. */
bool guard_is_named(const char *path, const char *word);
bool guard_is_named_any(const char *path, const char *const *words);
