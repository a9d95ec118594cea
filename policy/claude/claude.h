/*
 * Reads Claude Code's settings files: managed, project and user (its "scopes"). The `sandbox` block
 * and the `permissions` rules apply. policy_add_settings also takes a file in this format.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/policy.h"

#define CLAUDE_MANAGED_FOLDER "/etc/claude-code"
#define CLAUDE_CHOICES_KEY "stile"

enum {
    CLAUDE_MAX_MANAGED_FILES = 256,
    /* For a project's files. What lies past one of these is left out, with a warning. */
    CLAUDE_MAX_PROJECT_SIZE = 2 << 20, /* of each, as in Claude Code */
    CLAUDE_MAX_PROJECT_RULES = 10000,
    CLAUDE_MAX_PROJECT_FAULTS = 200,
};

/* All are absolute, and the root is resolved. */
struct claude_places {
    const char *root;
    const char *user_folder;  /* or NULL */
    const char *state_folder; /* stile's, for records of trust; or NULL */
    const char *managed_folder;
};

/* A pattern of commands: the inside of `Bash(...)`, or an entry of excludedCommands. */
struct claude_rule {
    const char *pattern;
    const char *text;
    const char *source;
};

typedef ARRAY(struct claude_rule) claude_rules;

/* The settings that the hook and the shell prefix use. The first three default to true. */
struct claude_modes {
    bool enabled;
    bool auto_allow;
    bool allow_unsandboxed;
    bool undoable; /* these two come only from the user's own CLAUDE_CHOICES_KEY */
    bool audit;
    const char *own_sandbox_by; /* the source of an `enabled: true`, which Claude Code obeys too */
    claude_rules denied;
    claude_rules asked;
    claude_rules excluded;
};

/* An entry of a project's file that was left out because the project is not trusted. */
struct claude_omission {
    const char *key;
    const char *value;
    const char *source;
};

/* The result of reading the project's files. */
struct claude_project {
    struct buffer record; /* their paths and contents, as `stile trust` stores them */
    size_t file_count;
    bool trusted;
    const char *locked_by; /* the source of a managed key that forbids trust; or NULL */
    ARRAY(struct claude_omission) omissions;
};

enum claude_trust {
    CLAUDE_TRUST_AS_RECORDED,
    CLAUDE_TRUST_NEVER,
    CLAUDE_TRUST_ALWAYS,
};

/*
 * claude_begin adds the user's and the project's settings, and claude_finish the managed ones. Add
 * those of `-s` in between. Managed-only keys also bind rules that are added later. A proxy or CA
 * variable that an untrusted project set is removed from the environment.
 */
int claude_begin(struct policy_builder *builder, const struct claude_places *places,
                 enum claude_trust trust);
int claude_finish(struct policy_builder *builder);

/*
 * Whether a shell line is exactly a hook or status line in the user's or the managed settings. An
 * unreadable file counts as having none, and mistakes in other keys do not matter.
 */
bool claude_is_own_hook(const struct claude_places *places, const char *line);

/* Whether a variable had its value when Claude Code started, before any project could set it. */
bool claude_was_set_before(const char *name);

/* Both live as long as the builder, and are NULL until it has met Claude Code's settings. */
const struct claude_modes *claude_modes(const struct policy_builder *builder);
const struct claude_project *claude_project(const struct policy_builder *builder);

/* The path, to be freed, of stile's record about a subject. It is a hash, so it may collide. */
char *claude_record_path(const char *state_folder, const char *kind, const char *subject);
