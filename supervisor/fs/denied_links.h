/*
 * Keeps a denied file denied when it is reached another way: by a hard link that is older than the
 * run, or by a descriptor that has outlived its name. Package managers make hard links all the
 * time, so a file with several names is refused only if one of them is known to be denied.
 * A name in a hidden package store does not count: see policy/verdict/packages.h.
 */
#pragma once

#include "policy/base/map.h"
#include "supervisor/fs/entry.h"

enum {
    DENIED_LINKS_MAX_KNOWN = 1 << 16,
    /* a denied folder with more entries is not searched for links */
    DENIED_LINKS_MAX_SCANNED = 1000,
};

struct denied_links {
    pthread_mutex_t lock;
    bool has_scanned;
    time_t scanned_at;
    uint64_t scanned_policy;
    struct map linked;    /* identity to the rules that deny a file with several names */
    struct map unlinked;  /* the same for unreadable files that the run has deleted */
    struct map survivors; /* those of them that had another name left */
    atomic_bool has_survivors;
    const struct rule *overflow; /* set once such a file could not be remembered */
};

/* The rule that denies this access to the same file under another name, or NULL. */
const struct rule *denied_links_rule(struct session *session, const struct entry *entry,
                                     enum access access);

/* For a new command of a session: links may have been made outside it meanwhile. */
void denied_links_search_again(struct denied_links *denied_links);

/* Remembers a file that `rule` has just denied, if it has other names. */
void denied_links_note(struct session *session, const struct entry *entry, enum access access,
                       const struct rule *rule);

/*
 * Call it before `entry` loses its name. Afterwards its folder could be moved out of a denied
 * place, and the file be reopened through a descriptor.
 */
void denied_links_note_removal(struct session *session, const struct entry *entry);

/* Whether the file that `pin` holds is hidden or masked under a name other than `path`. */
bool denied_links_hide(struct session *session, int pin, const char *path);
