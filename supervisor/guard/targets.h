/*
 * The places that repositories and protected symlinks lead to, which no name gives away: the
 * targets of pointer files, core.hooksPath, includes and links, and each step on the way there.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "policy/git/keys.h"
#include "supervisor/core/identity.h"

#include <sys/stat.h>

enum target_kind {
    TARGET_WAY = 1 << 0,        /* every lead, and whatever is passed to reach one */
    TARGET_GIT_DIR = 1 << 1,    /* the target of a pointer */
    TARGET_HOOKS = 1 << 2,      /* a folder of hooks */
    TARGET_HOOK = 1 << 3,       /* a single hook */
    TARGET_CONFIG = 1 << 4,     /* a configuration file */
    TARGET_WORKTREE = 1 << 5,   /* the target of core.worktree */
    TARGET_UNKNOWN = 1 << 6,    /* a repository whose configuration cannot be read */
    TARGET_OVERSIZE = 1 << 7,   /* beside TARGET_UNKNOWN: because it is beyond a cap */
    TARGET_SETS_HOOKS = 1 << 8, /* a configuration file that sets hooks, or a symlink to one */
    TARGET_MANAGED = 1 << 9,    /* a file or folder from which a hook manager takes its commands */
    TARGET_PREK = 1 << 10,      /* a worktree in which prek looks for commands at any depth */
    /*
     * A file that a setting has git read. Each key for that has its own bit from this one on,
     * so that a signing key that the user has named does not pass as a commit template.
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
    struct target_node *top; /* the paths again, as a tree of folded names */
    bool is_full;            /* something was left out */
};

/* The leads that one repository has put into a set that many share. */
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
    unsigned at;     /* the mask of the path */
    unsigned parent; /* of its folder */
    unsigned above;  /* of all folders above it, that one included */
};

/* Looks a path up without regard to case. */
struct targets_along targets_along(const struct targets *targets, const char *path);

/*
 * Makes `found` the contents of a share, which also keeps its old leads of the kinds in `kept`. A
 * lead leaves the set when no share has it. None is left out: the caller asks targets_are_too_many.
 */
void targets_set_share(struct targets *targets, struct target_share *share,
                       const struct targets *found, unsigned kept);
bool targets_are_too_many(const struct targets *targets);

/*
 * These add to the keys of `owners` the owner of each share that has a lead: at or below a path;
 * at or above it, and of one of the `kinds`; or to a file.
 */
void targets_owners_below(const struct targets *targets, const char *path, struct map *owners);
void targets_owners_above(const struct targets *targets, const char *path, unsigned kinds,
                          struct map *owners);
void targets_owners_of_file(const struct targets *targets, const struct stat *status,
                            struct map *owners);

/* Lists the targets at or below a path, ignoring case. The list ends with NULL; free it. */
const struct target **targets_list_below(const struct targets *targets, const char *path);
