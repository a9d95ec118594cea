/*
 * Claude Code tells only the hook the project's root, and whether a call asks to leave the sandbox.
 * The hook hands both over to the shell prefix in stile's state folder, which no run can change. A
 * "pass" lets one exact command run unconfined, once.
 */
#pragma once

#include "policy/claude/claude.h"

enum {
    HANDOVER_PASS_SECONDS = 15 * 60,
    HANDOVER_KEEP_SECONDS = 7 * 24 * 60 * 60,
};

/* Claude Code's name for this session, or NULL. */
const char *handover_session_id(void);

int handover_save_root(const char *state_folder, const char *id, const char *root, bool by_hook);

/* The root that was kept, to be freed; or NULL. */
char *handover_root(const char *state_folder, const char *id, bool *by_hook);

enum confinement {
    UNANNOUNCED,
    CONFINED,
    UNCONFINED,
};

/* Says how a command is to run, if Claude Code goes on to run it. */
int handover_announce(const struct claude_places *places, const char *command,
                      enum confinement confinement);

/* Uses up one announcement of a command. Those that confine it are used first. */
enum confinement handover_claim(const struct claude_places *places, const char *command);
