/*
 * The verdict on a call on a file: the policy's rules and the built-in ones, in their one order.
 * A run, `stile explain` and `stile replay` all come here, and differ only in the lookups that
 * they bring. Nothing here makes a system call. names.h has the check that comes next.
 */
#pragma once

#include "policy/policy.h"

#include <sys/stat.h>

enum file_op {
    FILE_READ,
    FILE_OPEN_TO_WRITE, /* a device, a FIFO or a file without a name: the tree does not change */
    FILE_WRITE,         /* creates or truncates a file, or opens it to write */
    FILE_MKDIR,
    FILE_MKNOD,
    FILE_SYMLINK,
    FILE_DELETE,
    FILE_LINK,
    FILE_RENAME,
    FILE_ATTRIB,
};

struct file_facts {
    const char *path; /* absolute and resolved */
    mode_t type;      /* S_IF*, or 0 if nothing is there */
    bool is_unlinked; /* it is open, but no longer at `path` */
    void *handle;     /* for the lookups */
};

struct file_call {
    const struct policy *policy;
    enum file_op op;
    struct file_facts file; /* for a rename or a link, the source */
    struct file_facts to;   /* the new name of a rename or a link */
    bool exchanges;         /* RENAME_EXCHANGE */
    bool sets_times;        /* a FILE_ATTRIB that changes nothing else */
    bool is_by_git;         /* see history.h; needed only with a denyDelete rule */
};

enum file_fact {
    FILE_IS_AUDIT_LOG,
    FILE_IS_INHERITED, /* the command was started with a descriptor that gives this access */
    FILE_IS_OWN_PTY,
    FILE_IS_OF_PROCESS,       /* it lies in /proc/PID */
    FILE_IS_OF_OWN_PROCESS,   /* and that process belongs to the run */
    FILE_ADJUSTS_OWN_PROCESS, /* and it is one of the few files that a process may always write */
    FILE_HAS_NEW_NAME,        /* the name was free until the run put a file there */
};

/* Who made an entry directly in a shared temporary folder, such as /tmp. */
enum scratch_owner {
    SCRATCH_RUN, /* the run made it, or is about to */
    SCRATCH_HOST,
    SCRATCH_FULL, /* it would be new, and no more entries can be tracked */
};

struct file_check;

/* The facts that are costly to find. Each is looked up only when the verdict depends on it. */
struct file_lookups {
    bool (*holds)(struct file_check *check, const struct file_facts *file, enum file_fact fact);
    enum scratch_owner (*scratch_owner)(struct file_check *check, const struct file_facts *file,
                                        const struct rule *scratch);
    /* Optional: the rule that denies this access to the same file under another name, or NULL. */
    const struct rule *(*alias_rule)(struct file_check *check, enum access access);
    /* Calls verdict_moved_item for all that is in `check->moved`. Negative if it stops early. */
    int (*walk)(struct file_check *check);
};

struct file_check {
    struct file_call call;
    const struct file_lookups *lookups;
    void *context; /* for the lookups */

    const struct file_facts *moved, *moved_to; /* during a walk */
    const struct rule *item_rule;              /* why the walk stopped */

    /* Findings. */
    const struct rule *name_rule; /* refused access to the file by this name; it may have others */
    const char *subject;          /* the path that the verdict on a rename or a link fell on */
    char *blamed;                 /* the subject, if it is in a moved folder. The caller frees it */
};

struct verdict verdict_file(struct file_check *check);

/* One of its steps: the rules for a name, whatever file it has. */
struct verdict verdict_name(struct file_check *check, const struct file_facts *file,
                            enum access access);

/*
 * Judges one entry of a moved folder; `relative` starts with a slash. Returns -EACCES, 0, or 1 for
 * a folder whose contents need no check.
 */
int verdict_moved_item(struct file_check *check, const char *relative, mode_t type);

/* The denyDelete rule that covers a path, or NULL. */
const struct rule *verdict_deny_delete_rule(const struct policy *policy, const char *path);

/* Whether a path is in /dev, where nothing can be opened without a rule that names it. */
bool verdict_is_device_path(const struct policy *policy, const char *path);

/* The length of the start of `path` that names an entry directly in `scratch_folder`. */
size_t verdict_scratch_entry(const char *scratch_folder, const char *path);
