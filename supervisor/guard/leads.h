/*
 * The places that repositories and protected symlinks lead to, which no name gives away: the
 * targets of pointer files, core.hooksPath, includes and links, and each step on the way there.
 */
#pragma once

#include "policy/base/map.h"
#include "policy/git/keys.h"
#include "policy/store.h"

#include <stdbool.h>
#include <sys/stat.h>

enum lead {
    LEAD_WAY = 1 << 0,        /* every lead, and whatever is passed to reach one */
    LEAD_GIT_DIR = 1 << 1,    /* the target of a pointer */
    LEAD_HOOKS = 1 << 2,      /* a folder of hooks */
    LEAD_HOOK = 1 << 3,       /* a single hook */
    LEAD_CONFIG = 1 << 4,     /* a configuration file */
    LEAD_WORKTREE = 1 << 5,   /* the target of core.worktree */
    LEAD_UNKNOWN = 1 << 6,    /* a repository whose configuration cannot be read */
    LEAD_OVERSIZE = 1 << 7,   /* beside LEAD_UNKNOWN: because it is beyond a cap */
    LEAD_SETS_HOOKS = 1 << 8, /* a configuration file that sets hooks, or a symlink to one */
    LEAD_MANAGED = 1 << 9,    /* a file or folder from which a hook manager takes its commands */
    LEAD_PREK = 1 << 10,      /* a worktree in which prek looks for commands at any depth */
    /*
     * A file that a setting has git read. Each key for that has its own bit from this one on,
     * so that a signing key that the user has named does not pass as a commit template.
     */
    LEAD_FIRST_INPUT = 1 << 11,
    LEAD_INPUTS = ((1 << GIT_INPUT_KEY_COUNT) - 1) * LEAD_FIRST_INPUT,
};

enum {
    LEAD_KINDS = 11 + GIT_INPUT_KEY_COUNT, /* the bits above */
    LEADS_MAX = 1 << 20,
};

/* A zeroed set is empty and ready. */
struct leads {
    struct map exact;      /* path to a struct lead_record */
    struct map files;      /* the same by the file_key of each hook and configuration file */
    struct lead_node *top; /* the paths again, as a tree of folded names */
    bool is_full;          /* something was left out */
};

/* The leads that one repository has put into a set that many share. */
struct lead_share {
    const char *owner; /* the repository's folder */
    ARRAY(struct lead_record *) records;
};

struct file_key {
    dev_t device;
    ino_t inode;
};

static inline struct file_key file_key_of(const struct stat *status)
{
    return (struct file_key){status->st_dev, status->st_ino};
}

#define AUTO_LEADS CLEANUP(leads_clear)

void leads_clear(struct leads *leads);
void leads_add(struct leads *leads, const char *path, unsigned mask);
void leads_add_file(struct leads *leads, const struct stat *status);
void leads_add_all(struct leads *leads, const struct leads *more);
bool leads_have_file(const struct leads *leads, const struct stat *status);

/* The mask of a path as it is spelled. */
unsigned leads_exactly_at(const struct leads *leads, const char *path);

struct leads_along {
    unsigned at;     /* the mask of the path */
    unsigned parent; /* of its folder */
    unsigned above;  /* of all folders above it, that one included */
};

/* Looks a path up without regard to case. */
struct leads_along leads_along(const struct leads *leads, const char *path);

/* Visits each lead that is more than a way, until a visitor fails; returns what that one did. */
int leads_each(const struct leads *leads, int (*visit)(const char *, unsigned, void *),
               void *context);

/*
 * Makes `found` the contents of a share, which also keeps its old leads of the kinds in `kept`. A
 * lead leaves the set when no share has it. None is left out: the caller asks leads_are_too_many.
 */
void leads_set_share(struct leads *leads, struct lead_share *share, const struct leads *found,
                     unsigned kept);
bool leads_are_too_many(const struct leads *leads);

/*
 * These add to the keys of `owners` the owner of each share that has a lead: at or below a path;
 * at or above it, and of one of the `kinds`; or to a file.
 */
void leads_owners_below(const struct leads *leads, const char *path, struct map *owners);
void leads_owners_above(const struct leads *leads, const char *path, unsigned kinds,
                        struct map *owners);
void leads_owners_of_file(const struct leads *leads, const struct stat *status, struct map *owners);

/* As leads_each, for the leads at or below a path, without regard to case. */
int leads_each_below(const struct leads *leads, const char *path,
                     int (*visit)(const char *, unsigned, void *), void *context);
