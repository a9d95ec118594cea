/* The control channels: --control-fd, and the terminal's process for --ask. See docs/asking.md. */
#pragma once

#include "supervisor/core/session.h"

/* Does nothing in a plain run that has no channel. Reads the lines that are already waiting. */
int ask_start(struct session *session);

/* Refuses every open and later question. Nothing is freed, since threads may still ask. */
void ask_end(struct session *session);

/*
 * Adds the channel of one command of a session, and takes its descriptor. The channel ends when its
 * other end closes. -EUSERS if the session has 64 already.
 */
int ask_attach(struct session *session, struct run_channel options);

/* Call these around each command of a session. `label` is empty if it has none. */
void ask_begin_job(struct session *session, pid_t leader, const char *label);
void ask_end_job(struct session *session, pid_t leader);
