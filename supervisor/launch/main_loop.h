/* The supervisor's wait for the command, during which signals and stops pass both ways. */
#pragma once

#include "supervisor/launch/server.h"

/*
 * Returns the status of the run once the command and its stragglers have had their time, the keeper
 * dies, or the run fails. The caller kills whatever is left. Sets `*is_hurried` if the user has
 * asked for the run to end. `server` is NULL in a plain run.
 */
int watch_command(const struct launch *launch, struct server *server, bool *is_hurried);
