/* Every key of a settings file, in one table. */
#pragma once

#include "policy/policy.h"

/* The objects that hold keys. */
enum section {
    SECTION_TOP,
    SECTION_FILESYSTEM,
    SECTION_NETWORK,
    SECTION_CREDENTIALS,
    SECTION_PATH,     /* an entry of a path list */
    SECTION_VARIABLE, /* an entry of credentials.envVars */
    SECTION_FILE,     /* an entry of credentials.files */
    SECTION_PROXY,
    SECTION_TLS,
    SECTION_LIMITS,
    SECTION_REQUEST, /* an entry of a list on requests */
};

enum key_type {
    KEY_SECTION,      /* an object; the detail is its section */
    KEY_PATHS,        /* a list of strings or {path, literal}; the detail is the kind of rule */
    KEY_WORDS,        /* a list of strings; likewise */
    KEY_PORTS,        /* a list of numbers */
    KEY_CREDENTIALS,  /* a list of objects; the detail is their section */
    KEY_SWITCH,       /* true or false; the detail is its offset in policy_switches */
    KEY_ALL_SOCKETS,  /* true or false */
    KEY_DEFAULT,      /* "deny", or under filesystem also "allow" */
    KEY_REASONS,      /* an object of strings */
    KEY_MUTINGS,      /* an object of lists of strings */
    KEY_PRESETS,      /* a list of their names */
    KEY_LIMIT,        /* a number or a string; the detail is its limit_kind */
    KEY_PROXY_PORT,   /* a number; the detail is its offset in policy_relay */
    KEY_PARENT_PROXY, /* an object; the detail is its section */
    KEY_TLS,          /* likewise, or true or false */
    KEY_STRING,       /* a field of an entry, which is read as a whole */
    KEY_STRINGS,      /* likewise, and a list */
    KEY_BOOLEAN,      /* likewise */
    KEY_IGNORED,      /* accepted without effect */
    KEY_UNSUPPORTED,  /* restricts, and is not implemented: only false and [] are accepted */
    KEY_CLAUDE,       /* marks a file as Claude Code's */
};

struct key {
    enum section section;
    const char *name; /* a trailing "*" stands for any ending */
    enum key_type type;
    unsigned detail;
};

/* Ends with a row that has no name. */
extern const struct key keys_table[];

/* A section's place in a file, such as "filesystem"; "" for the top. */
const char *keys_section_name(enum section section);

const struct key *keys_find(enum section section, const char *name);

/* The key of this name that holds rules, at the top or under filesystem or network; or NULL. */
const struct key *keys_find_rules(const char *name);

/* The key that an unknown name was probably meant to be, in this section or another; or NULL. */
const struct key *keys_guess(enum section section, const char *name);

/* Whether an unknown name is probably a misspelling of a known one. */
bool keys_is_near(const char *name, const char *known);

/* Whether an unknown name asks for a restriction, as "denyExec" does. */
bool keys_sounds_restricting(const char *name);
