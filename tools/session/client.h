/* Runs a command in a named session, or asks one for something else. See docs/sessions.md. */
#pragma once

#include "policy/presets/presets.h"
#include "supervisor/core/options.h"
#include "supervisor/launch/packet.h"

/* Where a session's policy comes from. Set either `builder` or `source`. */
struct session_plan {
    pid_t owner; /* a new session ends when this process does; or 0 */

    /* The rules as they are now. A live session that has others takes these, or starts anew. */
    struct policy_builder *builder;
    const struct preset_variables *variables; /* or NULL */

    /* Policy options, which are loaded only if need be. If there are none, the session's count. */
    const struct policy_source *source;
    char **policy_words;

    bool has_failed_to_join; /* set if nothing was run because there is no session to be had */
};

struct policy_source {
    /* A number that changes when the settings may have, or 0 if they must be loaded to tell. */
    uint64_t (*stamp)(const char *project, char **policy_words);
    /* Sets the plan's builder and variables, in the working directory. Says why if it cannot. */
    int (*load)(void *context, char **policy_words, struct session_plan *plan);
    void *context;
};

/*
 * Runs the command in the session options->session.name, which is started if need be. Returns the
 * status to exit with, as run_command does. Call it once, with no other thread.
 */
int session_run(struct session_plan *plan, struct run_options *options);

/* Sends words to a live session, prints its reply, and returns the status to exit with. */
int session_request(const char *name, enum packet_kind kind, char **words);
