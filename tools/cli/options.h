/* Command-line options, parsed and described from tables. */
#pragma once

#include "policy/base/buffer.h"

/* A row of a table. A row without `apply` ends it. */
struct option_spec {   // NOLINT(clang-analyzer-optin.performance.Padding): rows read best this way
    char letter;       /* or 0 */
    const char *name;  /* with its dashes, or NULL */
    const char *value; /* the word for its value in the help, or NULL if it takes none */
    const char *help;
    /* On failure, prints the cause and returns a negative errno. */
    int (*apply)(void *target, const struct option_spec *spec, const char *value);
    int detail; /* an argument for `apply` */
};

/* The `apply` and `detail` of an option that sets a bool in its group's target, of type `type`. */
#define OPTION_FLAG(type, field) options_set_flag, offsetof(type, field)
int options_set_flag(void *target, const struct option_spec *spec, const char *value);

/* A table and what its options act on. A group without `specs` ends a list of them. */
struct option_group {
    const char *title;
    const struct option_spec *specs;
    void *target;
};

/* A subcommand's command line. */
struct usage {
    const char *command;
    const char *synopsis; /* the help before the options */
    const char *examples; /* and after them */
    const struct option_group *groups;
};

/* Like --help, but prints the tables as rows of fields. tools/package/table.awk reads them. */
#define OPTIONS_HELP_AS_DATA "--help-as-data"

enum {
    OPTIONS_HELP_SHOWN = 1,
};

/*
 * Applies the options at the start of `*words` and moves past them. They end at "--" or at the
 * first word that is not one. Returns 0, OPTIONS_HELP_SHOWN, or a negative errno after saying why.
 */
int options_parse(const struct usage *usage, char ***words);

/* Writes text to standard output. Returns a negative errno after saying why it could not. */
int options_print(const struct buffer *text);

/* The open descriptor that an option names, or a negative errno after saying what is wrong. */
int options_parse_fd(const struct option_spec *spec, const char *value);
