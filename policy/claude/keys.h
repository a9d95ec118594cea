/* The keys that Claude Code's settings add to those of policy/settings/keys.h, or read otherwise.
 */
#pragma once

#include <stddef.h>

enum claude_key_type {
    CLAUDE_SANDBOX,     /* an object, with the keys of srt's top level too */
    CLAUDE_PERMISSIONS, /* an object */
    CLAUDE_MODE,        /* true or false; the detail is its offset in claude_modes */
    CLAUDE_LOCK,        /* true or false, in managed settings only; the detail is a claude_lock */
    CLAUDE_EXCLUDED,    /* a list of strings */
    CLAUDE_RULES,       /* a list of strings; the detail is a claude_list */
    CLAUDE_PATHS,       /* a list of paths or objects; likewise */
    CLAUDE_HOSTS,       /* a list of hosts or objects; likewise */
    CLAUDE_FOLDERS,     /* a list of strings */
    CLAUDE_BLOCK_READS, /* true or false */
    CLAUDE_IGNORED,     /* accepted without effect */
};

enum claude_lock {
    LOCK_DOMAINS,
    LOCK_READ_PATHS,
    LOCK_PERMISSION_RULES,
    LOCK_EXCLUDED,
    LOCK_COUNT,
};

enum claude_list {
    LIST_ALLOW,
    LIST_ASK,
    LIST_DENY,
};

struct claude_key {
    const char *parent; /* such as "sandbox.network"; "" for the top */
    const char *name;
    enum claude_key_type type;
    unsigned detail;
};

/* The table, which a row without a name ends. */
extern const struct claude_key claude_keys[];

const struct claude_key *claude_keys_find(const char *parent, const char *name);

/* The key that an unknown name was probably meant to be, under this parent or another; or NULL. */
const struct claude_key *claude_keys_guess(const char *parent, const char *name);
