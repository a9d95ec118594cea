/* Runs one of Claude Code's shell lines in the sandbox: in its session, or in a run of its own. */
#pragma once

#include "policy/claude/claude.h"

/* The parts of a Bash call. Each but the text is NULL if the line does not show it. */
struct bash_call {
    const char *text;
    const char *snapshot;
    const char *command;
    const char *cwd_file;
    const char *pwd; /* with `cwd_file`: the place in `text` of the command that writes it */
};

/* `builder` holds the settings. Returns the status to exit with. */
int confine_line(const struct bash_call *call, char *shell, const struct claude_places *places,
                 struct policy_builder *builder);
