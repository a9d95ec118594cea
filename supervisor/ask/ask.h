/* The control channels: --control-fd, and the terminal's process for --ask. See docs/asking.md. */
#pragma once

#include "supervisor/core/session.h"

/* Does nothing in a session that has no channel. Reads the lines that are already waiting. */
int ask_start(struct session *session);

/* Refuses every open and later question. Nothing is freed, since threads may still ask. */
void ask_end(struct session *session);
