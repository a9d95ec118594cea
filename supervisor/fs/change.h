/*
 * Every change to the file tree goes through change_apply, in six steps:
 *
 *   1. rules  The policy judges the resolved paths (judge.h).
 *   2. guard  The first observer may refuse it for what it does to a protected name.
 *   3. save   The second observer, in a run that can be undone, saves what would be lost.
 *   4. log    The audit log records it.
 *   5. act    The supervisor makes the system call, on the very entry that was judged.
 *   6. note   This folder's tables take in the result, and then the observers do, last one first.
 *
 * A refusal at step 1, 2 or 3 is reported, and the change is not made.
 */
#pragma once

#include "supervisor/fs/entry.h"
#include "supervisor/report/report.h"

/*
 * The second half of a staged write. When a program opens a git control file, the guard gives it a
 * file in memory. Putting those contents under the real name, later, is a change of its own.
 */
struct publication {
    char *path;
    struct actor opener;    /* a refusal is reported in this process's name */
    struct verdict verdict; /* of the rules, which judged the name at the open */
    bool is_flagged;
    int memory; /* the file in memory */
};

/* What the guard lets pass, in a change that puts back or checks out a version the user knows. */
enum admission {
    ADMIT_NOTHING,
    ADMIT_NAME, /* a protected name, or a hook manager's file */
    ADMIT_HOOK, /* a file in a tracked hooks folder: the guard is not asked */
};

struct change {
    /* The handler of the call fills in this part. */
    enum op op;          /* OP_WRITE to OP_ATTRIB */
    struct entry *entry; /* what is made, changed or deleted; the source of a rename or a link */
    struct entry *to;    /* the new name of a rename or a link, which may exist; else NULL */
    mode_t mode;  /* type and permissions of what is made, or the permissions of a chmod; else 0 */
    int flags;    /* O_* of an open, RENAME_* of a rename, or AT_REMOVEDIR */
    bool is_open; /* tells an open from a truncate, which is also an OP_WRITE */
    bool shares_tree;      /* an OP_DELETE under the shared tree lock: see CHANGE_NEEDS_TREE */
    bool sets_mode;        /* a chmod, even to mode 0 */
    bool sets_times;       /* an OP_ATTRIB that changes only the times */
    const char *link_text; /* of a new symlink */
    const struct publication *publication; /* NULL unless this OP_WRITE publishes a staged file */
    int (*act)(const struct change *);     /* makes the change, and must not block */
    void *context;                         /* for `act` */
    /* Optional, asked on a refusal: the error that the kernel would have given anyway, or 0. */
    int (*inevitable)(const struct change *);

    /* Only the interceptor sets these. A refusal that it takes is not reported. */
    bool takes_back; /* deletes a name that git has just made, which denyDelete need not keep */
    enum admission admission;
    bool (*takes_refusal)(const struct change *);

    /* The steps fill in the rest. */
    bool is_refusal_taken;
    struct call *call;
    struct event event; /* what will be reported; an observer may amend it */
    char *blamed;       /* the path, inside a folder that is moved, which caused the refusal */
    bool is_taken_over; /* an observer has put its own `act` in place of the handler's */
    bool leaves_guard;  /* a rename takes a file away from a place that the guard watches */
    void *guard_state;  /* the guard's own, from its `before` to its `after` */
};

/* The result of a change with `shares_tree` that must be tried again under the exclusive lock. */
#define CHANGE_NEEDS_TREE INT_MIN

enum observer_answer {
    OBSERVER_ALLOW,
    OBSERVER_REFUSE, /* change->event has the verdict */
    OBSERVER_DONE,   /* it would change nothing, so it succeeds without the later steps */
    OBSERVER_ACT,    /* allowed, but the observer's own `act` must make the change */
};

/*
 * A feature that sees each change that the rules allow. Launch puts these in `struct files`. Every
 * `before` is followed by `after`, even on a refusal, so an observer may hold a lock in between.
 */
struct change_observer {
    enum observer_answer (*before)(struct call *, struct change *);
    /* `result` is negative if the change was refused or failed. */
    void (*after)(struct call *, struct change *, int result);
    int (*act)(const struct change *); /* needed only by an observer that answers OBSERVER_ACT */
    /* Optional, asked on any refusal: whether the program expects it, so the user need not know. */
    bool (*is_routine_refusal)(const struct change *);
};

/* Stands around the steps, to make a git command whole or nothing: see checkout/checkout.h. */
struct change_interceptor {
    void (*before_lock)(struct session *);
    /* Whether the caller believes that it has deleted a file, and so may make it again. */
    bool (*is_unlinked_for)(struct call *, const char *path);
    int (*apply)(struct call *, struct change *);
};

/* change_apply without the interceptor. */
int change_take_steps(struct call *call, struct change *change);

/* Takes a change through the steps, and returns the call's result. Hold the tree lock. */
int change_apply(struct call *call, struct change *change);

/* Reports that a staged file is not put in place, and returns -EACCES. `detail` may be NULL. */
int change_refuse_publication(struct session *session, const struct publication *publication,
                              const struct rule *rule, const char *detail);
