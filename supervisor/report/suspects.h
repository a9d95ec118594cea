/*
 * The kernel refuses some things without telling the supervisor: reads that Landlock judges, the
 * execution of a hidden program, and the rights of a set-user-ID one. When a command fails, this
 * looks for them in its words and among the programs that connected to a server.
 */
#pragma once

#include "supervisor/report/summary.h"

enum {
    SUSPECTS_MAX_WORDS = 1000, /* that are looked at */
};

/* Zeroed, it is empty. */
struct suspects {
    uint64_t programs; /* a bit for each row of the table of logins */
};

void suspects_note_program(struct suspects *suspects, const char *exe);

/* Each of the `words` ends with a NUL. `command` is the same as a line, for ignoreViolations. */
void suspects_add(const struct suspects *suspects, const struct session *session,
                  struct advisor *advisor, const struct buffer *words, const char *command,
                  struct summary *summary);

/* Whether the advisor's command line names the path, or a program that keeps its login there. */
bool suspects_command_names(const struct advisor *advisor, const char *path);
