/*
 * Claude Code's settings: its scopes and their merging, the `sandbox` block, and the `permissions`
 * rules that feed it. A file of that shape also comes in through policy_add_settings.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/policy.h"

#define CLAUDE_MANAGED_FOLDER "/etc/claude-code"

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

/* What the hook and the shell prefix go by. The switches are true at first. */
struct claude_modes {
    bool enabled;
    bool auto_allow;
    bool allow_unsandboxed;
    const char *own_sandbox_by; /* the source of an `enabled: true`, which Claude Code obeys too */
    claude_rules denied;
    claude_rules asked;
    claude_rules excluded;
};

/* An entry of a project's file that was left out for want of trust. */
struct claude_omission {
    const char *key;
    const char *value;
    const char *source;
};

/* What became of the files that come with the project. */
struct claude_project {
    struct buffer record; /* their places and contents, as a record of trust holds them */
    size_t file_count;
    bool trusted;
    const char *locked_by; /* the source of a managed key under which trust does not count */
    ARRAY(struct claude_omission) omissions;
};

enum claude_trust {
    CLAUDE_TRUST_AS_RECORDED,
    CLAUDE_TRUST_NEVER,
    CLAUDE_TRUST_ALWAYS,
};

/*
 * The first adds the scopes that are weaker than `-s`, and the second the managed ones. Settings
 * that are added in between cannot override those, and no later rule escapes a managed-only key.
 * A proxy or CA variable that an untrusted project set is taken out of the environment.
 */
int claude_begin(struct policy_builder *builder, const struct claude_places *places,
                 enum claude_trust trust);
int claude_finish(struct policy_builder *builder);

/*
 * Whether a shell line is, to the letter, a hook or status line in the user's or the managed
 * settings. A file that cannot be read holds none, and no other key can get in the way.
 */
bool claude_is_own_hook(const struct claude_places *places, const char *line);

/* Both live as long as the builder, and are NULL until it has met Claude Code's settings. */
const struct claude_modes *claude_modes(const struct policy_builder *builder);
const struct claude_project *claude_project(const struct policy_builder *builder);

/* The path, to be freed, of stile's record of one kind about one subject. Subjects may share it. */
char *claude_record_path(const char *state_folder, const char *kind, const char *subject);
