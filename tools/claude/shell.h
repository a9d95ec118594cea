/*
 * Parses a shell line far enough to list its simple commands, at any depth. It refuses a line
 * unless it is sure to split it as bash would.
 */
#pragma once

#include "policy/base/arena.h"

#include <stdbool.h>

enum {
    SHELL_MAX_DEPTH = 32,
    SHELL_MAX_WORDS = 10000,
    SHELL_MAX_DOCUMENTS = 16, /* here-documents begun on one line */
};

struct shell_word {
    const char *text; /* without its quotes; an expansion stays as it was written */
    size_t fixed;     /* the length of the start that no expansion can change */
    unsigned expansions;
    bool splits; /* an expansion may turn it into several words */
    bool is_glob;
    bool is_quoted;
};

/* What follows a command. */
enum shell_joint {
    JOINT_NEXT,
    JOINT_AND,
    JOINT_OR_PIPE,
};

struct shell_command {
    const struct shell_word *words; /* without redirections and leading keywords */
    size_t count;                   /* at least 1 */
    enum shell_joint joint;
};

/* Zeroed, it is ready. */
struct shell_line {
    struct arena arena;
    ARRAY(struct shell_command) commands;
    size_t word_count;
    bool redirects; /* other than from one descriptor to another */
    bool nests;     /* it has a substitution, a subshell, a keyword or a background job */
};

#define AUTO_SHELL_LINE CLEANUP(shell_line_free)

void shell_line_free(struct shell_line *line);

/* Returns -EINVAL for a line that it cannot follow. The commands found up to there stay listed. */
int shell_read(const char *text, struct shell_line *line);
