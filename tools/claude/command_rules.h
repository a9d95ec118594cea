/* Matches a shell line against Claude Code's rules. This only steers prompts: it is no guard. */
#pragma once

#include "policy/claude/claude.h"
#include "tools/claude/shell.h"

/* Absolute and resolved. The home may be NULL. */
struct shell_context {
    const char *cwd;
    const char *root;
    const char *home;
};

struct shell_review {
    const struct claude_rule *denied_by;
    const struct claude_rule *asked_by;
    bool removes_critical; /* rm or rmdir is aimed at /, a folder in it, home or the project root */
    bool is_doubtful;      /* any of those might hold once the shell has expanded the line */
};

struct shell_review command_rules_review(const struct claude_modes *modes,
                                         const struct shell_context *context, const char *text);

/* Whether every command is in excludedCommands, with no cd, redirect or nested command. */
bool command_rules_exclude(const struct claude_modes *modes, const char *text);

/* Tracks where `cd` may have taken a line, for the check on removals. */
struct removals {
    const struct shell_context *context;
    struct shell_review *review; /* receives the findings */
    struct arena arena;
    ARRAY(const char *) folders; /* all that it may be in */
    const char *certain;         /* the one that it must be in, or NULL */
    bool may_be_unknown;         /* it may also be in a folder that cannot be known */
};

void removals_free(struct removals *removals);

/* Checks the next command of a line. `is_chained`: what follows runs only if this succeeded. */
void removals_check(struct removals *removals, const struct shell_command *command,
                    bool is_chained);
