/*
 * Denied files under other names: hard links older than the run, and descriptors that outlive a
 * name. Package managers link files as a matter of course, so only known files are held to this.
 */
#pragma once

#include "policy/base/map.h"
#include "supervisor/fs/entry.h"

enum {
    ALIASES_MAX_KNOWN = 1 << 16,
    ALIASES_MAX_SCANNED = 1000, /* a denied folder with more entries is not searched for links */
};

struct aliases {
    pthread_mutex_t lock;
    bool has_scanned;
    struct map linked;    /* identity to the rules that deny a file with several names */
    struct map unlinked;  /* the same for unreadable files that the run has deleted */
    struct map survivors; /* those of them that had another name left */
    atomic_bool has_survivors;
    const struct rule *overflow; /* set once such a file could not be remembered */
};

/* The rule that denies reading (or else changing) this existing file under another name, or NULL.
 */
const struct rule *aliases_deny(struct session *session, const struct entry *entry,
                                enum access access);

/* Remembers a file that `rule` has just denied, if it has other names. */
void aliases_note_denied(struct session *session, const struct entry *entry, enum access access,
                         const struct rule *rule);

/* Call it before `entry` loses its name: its folder could then be moved out from under a rule. */
void aliases_note_removal(struct session *session, const struct entry *entry);
