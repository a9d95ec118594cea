/* What the `start` record of an audit log says about its run, apart from the rules. */
#pragma once

#include "supervisor/core/options.h"
#include "supervisor/core/session.h"

void description_add(struct buffer *record, const struct session *session,
                     const struct command_options *command);
