/*
 * A target is a path or file that a repository uses but that cannot be recognized by its name: what
 * a pointer file, core.hooksPath, an include or a symlink resolves to, and each step on the way.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "policy/git/keys.h"
#include "supervisor/core/identity.h"

#include <sys/stat.h>

enum target_kind {
    TARGET_WAY = 1 << 0,        /* every target, and each step on the way to one */
    TARGET_GIT_DIR = 1 << 1,    /* the target of a pointer */
    TARGET_HOOKS = 1 << 2,      /* a folder of hooks */
    TARGET_HOOK = 1 << 3,       /* a single hook */
    TARGET_CONFIG = 1 << 4,     /* a configuration file */
    TARGET_WORKTREE = 1 << 5,   /* the target of core.worktree */
    TARGET_UNKNOWN = 1 << 6,    /* a repository whose configuration cannot be read */
    TARGET_OVERSIZE = 1 << 7,   /* with TARGET_UNKNOWN, if the cause is a cap */
    TARGET_SETS_HOOKS = 1 << 8, /* a configuration file that sets hooks, or a symlink to one */
    TARGET_MANAGED = 1 << 9,    /* a file or folder from which a hook manager takes its commands */
    TARGET_PREK = 1 << 10,      /* a worktree in which prek looks for commands at any depth */
    /*
     * An input: a file that a setting makes git read. Each such key has its own bit from here on,
     * so that the run cannot reuse the user's signing key as a commit template.
     */
    TARGET_FIRST_INPUT = 1 << 11,
    TARGET_INPUTS = ((1 << GIT_INPUT_KEY_COUNT) - 1) * TARGET_FIRST_INPUT,
};

enum {
    TARGET_KINDS = 11 + GIT_INPUT_KEY_COUNT, /* the bits above */
    TARGETS_MAX = 1 << 20,
};

struct target {
    struct target_node *node;      /* NULL for a file that is known by its identity */
    struct target *next;           /* another spelling of the same case-folded path */
    unsigned counts[TARGET_KINDS]; /* for each kind, how many shares have it */
    struct map shares; /* the address of each share that has it, to a struct share_part */
    size_t key_size;
    char key[]; /* the path, or the identity */
};

/* A zeroed set is empty and ready. */
struct targets {
    struct map exact;        /* path to a struct target */
    struct map files;        /* the same by the identity of each hook and configuration file */
    struct target_node *top; /* the same paths, as a tree of case-folded names */
    bool is_full;            /* something was left out */
};

/* One repository's part of a set of targets that holds those of many repositories. */
struct target_share {
    const char *owner; /* the repository's folder */
    ARRAY(struct target *) records;
};

#define AUTO_TARGETS CLEANUP(targets_clear)

void targets_clear(struct targets *targets);
void targets_add(struct targets *targets, const char *path, unsigned kinds);
void targets_add_file(struct targets *targets, const struct stat *status);
void targets_add_all(struct targets *targets, const struct targets *more);
bool targets_have_file(const struct targets *targets, const struct stat *status);

/* Adds a TARGET_WAY. It has the form of a visitor for tree_view_resolve. */
void targets_add_way(const char *path, void *targets);

/* The kinds of a target, or of a path exactly as it is spelled. */
unsigned targets_kinds_of(const struct target *target);
unsigned targets_exactly_at(const struct targets *targets, const char *path);

struct targets_along {
    unsigned at;     /* the kinds of the path itself */
    unsigned parent; /* of its folder */
    unsigned above;  /* of all folders above it, that one included */
};

/* Looks a path up without regard to case. */
struct targets_along targets_along(const struct targets *targets, const char *path);

/*
 * Replaces a share's targets with `found`, except that old ones of the kinds in `kept` stay. A
 * target leaves the set when no share has it. This ignores the cap: ask targets_are_too_many.
 */
void targets_set_share(struct targets *targets, struct target_share *share,
                       const struct targets *found, unsigned kept);
bool targets_are_too_many(const struct targets *targets);

/*
 * Each adds to the keys of `owners` the roots that have a certain target: one at or below `path`;
 * one of `kinds` at or above `path`; or the file that `status` describes.
 */
void targets_owners_below(const struct targets *targets, const char *path, struct map *owners);
void targets_owners_above(const struct targets *targets, const char *path, unsigned kinds,
                          struct map *owners);
void targets_owners_of_file(const struct targets *targets, const struct stat *status,
                            struct map *owners);

/* Lists the targets at or below a path, ignoring case. The list ends with NULL; free it. */
const struct target **targets_list_below(const struct targets *targets, const char *path);
