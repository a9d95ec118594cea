/* Verdicts on resolved entries: the policy's, corrected by what only the supervisor can know. */
#pragma once

#include "supervisor/fs/change.h"

/* Whether the file may be opened to read (ACCESS_READ), or to write or create (ACCESS_WRITE). */
struct verdict judge_open(struct command *command, struct entry *entry, enum access access);

/* The verdict on a change, which also names in change->event what it falls on. */
struct verdict judge_change(struct command *command, struct change *change);

/* Whether a path is in /dev, where nothing can be opened without a rule that names it. */
bool judge_is_device_path(const struct policy *policy, const char *path);
