/*
 * The environment that a command gets. The supervisor keeps its own, since the guards and the
 * advice need to know where the user's real files are.
 */
#pragma once

#include "supervisor/core/session.h"

/* Sets stile's own variables in this process, and makes an isolated run's home. */
int environment_prepare(struct session *session);

/* Whether this very string is an entry that stile has put into its own environment. */
bool environment_is_own(const char *entry);

/*
 * Applies the policy to the entries in `given`, and returns the result after the first `kept`
 * words, which pass unchanged. The caller frees the list, but not the words.
 */
char **environment_make(const struct session *session, char *const *given, size_t kept);
