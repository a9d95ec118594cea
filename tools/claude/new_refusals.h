/* Tells a Claude Code that runs inside a sandbox what its last tool call was refused. */
#pragma once

/*
 * Prints the answer to the hook `event`, with the refusals that no earlier answer in this run has
 * had. Prints nothing if there are none. Says why if it fails.
 */
int new_refusals_tell(const char *event);
