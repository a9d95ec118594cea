/* What the readers of Claude Code's settings share. */
#pragma once

#include "policy/claude/claude.h"
#include "policy/settings/reading.h"

#define CLAUDE_SOURCE "Claude Code's settings"

enum claude_key_type {
    CLAUDE_SANDBOX,     /* an object, with the keys of stile's top level too */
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

/* Ends with a row that has no name. */
extern const struct claude_key claude_keys[];

const struct claude_key *claude_keys_find(const char *parent, const char *name);

/* The key that an unknown name was probably meant to be, under this parent or another; or NULL. */
const struct claude_key *claude_keys_guess(const char *parent, const char *name);

enum claude_scope {
    SCOPE_GIVEN, /* by -s */
    SCOPE_USER,
    SCOPE_PROJECT,
    SCOPE_MANAGED,
};

struct claude_file {
    const char *path;
    const struct json *top;
};

struct claude {
    struct arena arena;
    struct claude_places places;
    struct claude_modes modes;
    struct claude_project project;
    enum claude_scope scope; /* of the file being read */
    bool root_is_writable;
    bool holds_user_folder; /* the root's .claude is the user's own folder */
    bool blocks_reads;
    const char *locks[LOCK_COUNT]; /* the source of each that is set */
    bool files_are_managed;        /* so no other scope may switch the file rules off */
    bool hosts_are_managed;        /* so a project may name no proxy that would get round that */
    bool ports_are_managed;        /* so no other scope may open a local port */
    bool hosts_are_strict;         /* strictAllowlist is set, so a project may add no host */
    bool retries_are_refused;      /* the user set allowUnsandboxedCommands to false */
    ARRAY(struct claude_file) managed;
    ARRAY(struct clause) closed; /* the read denies of filesystem.deny and .ask */
    size_t project_first;        /* the project's clauses in the builder: [first, end) */
    size_t project_end;
    size_t project_faults;
};

/* Sets up `builder->claude` and grants the project root, unless that is done already. */
int claude_prepare(struct policy_builder *builder, const char *root);

/* Denies writes to a settings file and reads it. Returns 1, or 0 if it surely does not exist. */
int claude_fetch(struct policy_builder *builder, const char *path, size_t limit,
                 struct buffer *text);
int claude_parse(struct policy_builder *builder, const char *path, const struct buffer *text,
                 struct claude_file *file);
int claude_apply(struct policy_builder *builder, const struct claude_file *file,
                 enum claude_scope scope);

/* Reads what `stile setup claude` was given. The caller must add the presets that this names. */
int claude_read_choices(struct policy_builder *builder, const struct claude_file *file);

/* Adds the project's files. What is wrong in them is left out, with a warning. */
int claude_add_project(struct policy_builder *builder, const struct claude_places *places,
                       enum claude_trust trust);

/* Drops or narrows the project's rules under which no shell could run. */
void claude_keep_shell_usable(struct policy_builder *builder);

/* Keeps allows from reopening what managed settings, or filesystem.deny, have made unreadable. */
void claude_keep_closed(struct policy_builder *builder);

/* Whether a settings file has a command, as a hook or status line. */
bool claude_has_hook(const struct json *top, const char *line);

/* Whether settings are in Claude Code's format, and not in stile's. */
bool claude_is_format(const struct json *top);

/* Reads a file in Claude Code's format, in the current scope. */
int claude_read(struct reading *reading, const struct json *top);

/* Whether the file being read is a project's that may only tighten. */
bool claude_is_untrusted(const struct claude *claude);

/* Records that a value, or each item of a list, was left out because it needs trust. */
void claude_omit(struct reading *reading, const char *key, const struct json *value);

/* Whether the current scope may set one of stile's keys to a value. If not, the user is told. */
bool claude_admits(struct reading *reading, const struct key *key, const struct json *value);

/* Makes `error` a warning if the misspelt key, read as `guess`, could only have allowed more. */
int claude_tolerate_typo(struct reading *reading, const struct key *guess,
                         const struct json *member, int error);

/* Turns the builder's error into a warning, and returns 0. */
int claude_warn_skipped(struct policy_builder *builder);

/* Takes the result of each key and entry, and makes an error in a project's file a warning. */
int claude_tolerate(struct reading *reading, int error);

/* As builder_add. An allow that stile cannot express is left out, and such a deny is widened. */
int claude_add_rule(struct policy_builder *builder, const struct rule_spec *spec);

/* A mask that stile cannot make becomes a deny. The second does so if tlsTerminate is off. */
int claude_read_mask(struct reading *reading, enum section section, const struct json *entry);
int claude_check_masks(struct policy_builder *builder);

/* Fails if a project's `env` changes where stile looks for the user's settings or records. */
int claude_check_env(struct policy_builder *builder, const struct claude_file *file,
                     enum claude_scope scope);

/* Takes the proxy and CA variables that an untrusted file sets out of the environment. */
void claude_unset_proxies(struct policy_builder *builder, const struct claude_file *file);

/* The same for a text that stile cannot parse. Claude Code might, so it could set any of them. */
void claude_unset_any_proxies(const struct buffer *text);

/* Reads one entry of the allow, ask or deny list under `filesystem` or `network`. */
int claude_read_entry(struct reading *reading, const struct claude_key *key,
                      const struct json *item);

/* These read one string of a list under `permissions`. */
int claude_read_rule(struct reading *reading, const struct claude_key *key,
                     const struct json *item);
int claude_read_folder(struct reading *reading, const struct claude_key *key,
                       const struct json *item);

int claude_add_command(struct reading *reading, claude_rules *rules, const char *pattern,
                       const struct json *item);
