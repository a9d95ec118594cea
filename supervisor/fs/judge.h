/* Puts a live call to policy/verdict/files.h, and looks up the facts that the verdict asks for. */
#pragma once

#include "policy/verdict/files.h"
#include "supervisor/fs/change.h"

/* Whether the file may be opened to read (ACCESS_READ), or to write or create (ACCESS_WRITE). */
struct verdict judge_open(struct command *command, struct entry *entry, enum access access);

/* The verdict on a change. Sets change->event.subject to the path that it fell on. */
struct verdict judge_change(struct command *command, struct change *change);

/* A change in the verdict's terms. Each handle is the struct entry. */
struct file_call judge_describe(const struct policy *policy, const struct change *change);
