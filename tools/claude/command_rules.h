/* What Claude Code's rules say of a shell line. These steer prompts; the sandbox is the boundary.
 */
#pragma once

#include "policy/claude/claude.h"
#include "tools/claude/shell.h"

/* Absolute and resolved. The home may be NULL. */
struct command_setting {
    const char *cwd;
    const char *root;
    const char *home;
};

struct command_review {
    const struct claude_rule *denied_by;
    const struct claude_rule *asked_by;
    bool removes_critical; /* rm or rmdir is aimed at /, a folder in it, home or the project root */
    bool is_doubtful;      /* any of those might hold once the shell has expanded the line */
};

struct command_review commands_review(const struct claude_modes *modes,
                                      const struct command_setting *setting, const char *text);

/* Whether every command is in excludedCommands, with no cd, redirect or nested command. */
bool commands_are_excluded(const struct claude_modes *modes, const char *text);

/* Where a line may have gone with `cd`, for the check on removals. Zeroed, it is ready. */
struct removals {
    struct arena arena;
    ARRAY(const char *) folders; /* all that it may be in */
    const char *sure;            /* the one that it must be in, or NULL */
    bool is_lost;                /* or in one that cannot be known */
};

void removals_free(struct removals *removals);

/* Takes in the next command of a line. `is_chained`: what follows runs only if this succeeded. */
void removals_check(struct removals *removals, const struct command_setting *setting,
                    const struct shell_command *command, bool is_chained,
                    struct command_review *review);
