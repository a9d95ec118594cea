/* `stile allow`, and a yes to a question about a write: one more grant for a live session. */
#pragma once

#include "supervisor/core/session.h"

/*
 * Answers the request of `stile allow`, whose words are "read", "write" or "connect" and a target.
 * Adds what to tell the user to `reply`, and returns the status to exit with.
 */
int grants_request(struct session *session, char **words, struct buffer *reply);

/* Whether a yes to a question about writing a resolved path could be granted. */
bool grants_are_possible_at(struct session *session, const char *path);

/* Grants that. Unlike `stile allow`, it makes nothing readable. */
int grants_add_answer(struct session *session, const char *path, struct buffer *why);
