/* A change to the file tree, as it is put to the rules and the guards before it is made. */
#pragma once

#include "supervisor/fs/entry.h"
#include "supervisor/report/report.h"

struct change {
    enum op op; /* OP_WRITE to OP_ATTRIB */
    /* What is made, changed or deleted. For a rename or a link, the source. */
    struct entry *entry;
    struct entry *to; /* the new name of a rename or a link, which may exist; else NULL */
    /* Type and permissions of what is made, or the new permissions of a chmod; else 0. */
    mode_t mode;
    /* O_* of an open (a truncate by path has none and is not staged), or RENAME_*. */
    int flags;
    bool is_open;
    bool sets_times;       /* an OP_ATTRIB that changes nothing else */
    const char *link_text; /* of a new symlink */

    /* The verdict and its details, as they will be reported. The guards may amend it. */
    struct event event;
    bool leaves_guard; /* the guards found that a rename takes something from a place they watch */
    void *guard_state; /* the guards' own, from guard_check to guard_finish */
    char *blamed;      /* the entry inside a moved folder that a refusal falls on */
};

/* What differs between the kinds of change. */
struct change_steps {
    /* Makes the change, without blocking. */
    int (*act)(struct call *call, struct change *change, void *context);
    /* Optional, asked on a refusal: the error that the kernel would have given anyway, or 0. */
    int (*inevitable)(const struct change *change);
};

/* Decides, records and makes a change, with the tree lock held. Returns the result of the act. */
int change_apply(struct call *call, struct change *change, const struct change_steps *steps,
                 void *context);
