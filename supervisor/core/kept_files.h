/*
 * The rules that keep a session from its commands' result files. They outlast the command, since a
 * process that it left running could otherwise rewrite the file before its reader gets to it.
 * The caller serializes all calls. A zeroed list is empty.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/policy.h"

enum {
    KEPT_FILES_MAX = 256, /* beyond this, the oldest file of a command that has ended is let go */
};

struct kept_file {
    char *path;
    struct policy_builder *rules;
    unsigned commands; /* that are running, and are to write it */
};

struct kept_files {
    ARRAY(struct kept_file) list; /* the latest last */
};

/* Takes `rules`, which replace any earlier ones for that path. */
void kept_files_add(struct kept_files *files, const char *path, struct policy_builder *rules);

/* Call it once for each kept_files_add, when that command has ended. */
void kept_files_release(struct kept_files *files, const char *path);

/* Appends their clauses to `settings`. The caller takes them off again once it has compiled. */
void kept_files_lend(const struct kept_files *files, struct policy_builder *settings);
