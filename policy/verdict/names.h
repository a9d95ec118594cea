/*
 * The verdict on protected names, for a change that files.h has allowed. In a folder that the run
 * made, the program that made it may create them. Elsewhere they cannot be created or changed.
 * docs/protected-names.md has the rules in full. Nothing here makes a system call.
 */
#pragma once

#include "policy/base/scope.h"
#include "policy/verdict/files.h"

/* Facts about the folder that holds a protected name. */
enum name_fact {
    NAME_IN_TMPDIR,
    NAME_CALLER_IS_GIT,
    NAME_FOLDER_IS_NEW, /* the run made it. The two below are asked only right after a yes */
    NAME_CALLER_MADE_FOLDER,
    NAME_FOLDER_IS_TAMPERED, /* in $TMPDIR, another program has put a protected name in it */
};

struct name_check;

/* As in files.h, each fact is looked up only when it is needed. The last three are optional. */
struct name_lookups {
    bool (*holds)(struct name_check *check, const char *folder, enum name_fact fact);
    /* Calls verdict_moved_name for all that is in `check->moved`. Negative if it stops early. */
    int (*walk)(struct name_check *check);
    /* The protected symlink that leads to `path`, or with `or_through` through it. Allocated. */
    char *(*path_alias)(struct name_check *check, const char *path, bool or_through);
    /* The protected hard link to the same file. */
    const char *(*file_alias)(struct name_check *check, const struct file_facts *file);
    /* Is told that NAME_FOLDER_IS_TAMPERED now holds for the folder that was last found new. */
    void (*note_tampered)(struct name_check *check);
};

struct name_check {
    struct file_call call;
    const struct name_lookups *lookups;
    void *context; /* for the lookups */

    const struct file_facts *moved, *moved_to; /* during a walk */
    bool leaves_tmpdir;

    /* Findings. */
    const struct rule *rule; /* of a refusal */
    char *name;              /* the protected name that was refused, if any */
    char *alias;             /* the protected path by which the refused file is reached, if any */
    bool in_old_folder;      /* it would have mattered if the run had made the folder */
    bool met_name;
    bool is_flagged; /* a protected name was let into a new folder */
};

#define AUTO_NAME_CHECK CLEANUP(verdict_names_free)

void verdict_names_free(struct name_check *check);

/* Returns 0 or -EACCES. */
int verdict_names(struct name_check *check);

/* The same for one entry of a moved folder; `relative` starts with a slash. */
int verdict_moved_name(struct name_check *check, const char *relative, mode_t type);
