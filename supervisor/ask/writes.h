/*
 * Questions about writes. A handler finds that no rule grants a change while it holds locks, and
 * with paths that would be stale after a wait. So it fails without a report and lets go of it all.
 * Only then is the user asked, and the handler runs again from the start.
 */
#pragma once

#include "supervisor/fs/change.h"

/* Runs a handler under the newest policy, and again after each question that it led to. */
long writes_run_handler(struct call *call, call_handler *handler);

/* For `struct files`: whether the user will be asked about a change that has been refused. */
bool writes_will_ask(const struct change *change);
