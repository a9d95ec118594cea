/* A client's life while its command runs. It stands in for the command, as a plain run's keeper. */
#pragma once

#include "tools/session/connection.h"

/* Says why, and fails, if the command's descriptors cannot be sent. */
int attend_check(const struct run_options *options);

/*
 * Has the session run the command in `folder`, and returns the status to exit with. -EAGAIN if the
 * session is ending and has not begun it.
 */
int attend(struct connection *connection, const struct run_options *options, int folder);
