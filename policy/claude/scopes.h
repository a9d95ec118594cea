/* What the readers of Claude Code's settings share. */
#pragma once

#include "policy/claude/claude.h"
#include "policy/claude/keys.h"
#include "policy/settings/reading.h"

#define CLAUDE_SOURCE "Claude Code's settings"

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
    bool holds_user_folder; /* so the project's shared file is read as the user's */
    bool blocks_reads;
    const char *locks[LOCK_COUNT]; /* the source of each that is set */
    bool files_are_managed;        /* so no other scope may switch the file rules off */
    bool hosts_are_managed;        /* so a project may name no proxy that would get round that */
    bool ports_are_managed;        /* so no other scope may open a local port */
    bool hosts_are_strict;         /* by the user or the administrator, so a project adds none */
    bool retries_are_refused;      /* by the user, which a project cannot undo */
    ARRAY(struct claude_file) managed;
    ARRAY(struct clause) closed; /* the read denies of filesystem.deny and .ask */
    size_t project_first;        /* the project's clauses in the builder, and the one after them */
    size_t project_end;
    size_t project_faults;
};

/* Gives the builder its state, and the grant of the project root, unless it has them. */
int claude_prepare(struct policy_builder *builder, const char *root);

/* Returns 1 if there is a file, and 0 if there surely is none. No run may change or make it. */
int claude_fetch(struct policy_builder *builder, const char *path, size_t limit,
                 struct buffer *text);
int claude_parse(struct policy_builder *builder, const char *path, const struct buffer *text,
                 struct claude_file *file);
int claude_apply(struct policy_builder *builder, const struct claude_file *file,
                 enum claude_scope scope);

/* Adds the project's files. What is wrong in them is left out, with a warning. */
int claude_add_project(struct policy_builder *builder, const struct claude_places *places,
                       enum claude_trust trust);

/* Takes out of the project's rules those under which no shell could run. */
void claude_keep_shell_usable(struct policy_builder *builder);

/* Keeps allows from reopening what managed settings, or filesystem.deny, have made unreadable. */
void claude_keep_closed(struct policy_builder *builder);

/* Whether a settings file has a command, as a hook or status line. */
bool claude_has_hook(const struct json *top, const char *line);

/* Whether settings are of Claude Code's shape, and not of srt's. */
bool claude_is_shape(const struct json *top);

/* Reads a file of Claude Code's shape, in the present scope. */
int claude_read(struct reading *reading, const struct json *top);

/* Whether the file being read is a project's that may only tighten. */
bool claude_is_untrusted(const struct claude *claude);

/* Notes that a value, or each item of a list, was left out for want of trust. */
void claude_omit(struct reading *reading, const char *key, const struct json *value);

/* Whether the present scope may set one of srt's keys to a value. If not, that has been noted. */
bool claude_admits(struct reading *reading, const struct key *key, const struct json *value);

/* Turns `error` into a warning if a misspelt key, taken as `guess`, could only have allowed more.
 */
int claude_tolerate_slip(struct reading *reading, const struct key *guess,
                         const struct json *member, int error);

/* Turns the builder's error into a warning, and returns 0. */
int claude_pass_over(struct reading *reading);

/* Is given the result of each key and entry. It passes over a fault in a project's file. */
int claude_go_on(struct reading *reading, int error);

/* As builder_add. An allow that stile cannot express is left out, and such a deny is widened. */
int claude_add_rule(struct policy_builder *builder, const struct draft *draft);

/* A mask that stile cannot make becomes a deny. The second does that for want of tlsTerminate. */
int claude_read_mask(struct reading *reading, enum section section, const struct json *entry);
int claude_settle_masks(struct policy_builder *builder);

/* Fails if a file that came with the project has moved the settings or records of the user. */
int claude_check_env(struct policy_builder *builder, const struct claude_file *file,
                     enum claude_scope scope);

/* Takes the proxy and CA variables that an untrusted file sets out of the environment. */
void claude_omit_routes(struct policy_builder *builder, const struct claude_file *file);

/* The same for a text that stile cannot parse but Claude Code might: it could have set any. */
void claude_doubt_routes(const struct buffer *text);

/* Reads one entry of the allow, ask or deny list under `filesystem` or `network`. */
int claude_read_entry(struct reading *reading, const struct claude_key *key,
                      const struct json *item);

/* Reads one string of a list under `permissions`. */
int claude_read_rule(struct reading *reading, const struct claude_key *key,
                     const struct json *item);
int claude_read_folder(struct reading *reading, const struct claude_key *key,
                       const struct json *item);

int claude_add_command(struct reading *reading, claude_rules *rules, const char *pattern,
                       const struct json *item);
