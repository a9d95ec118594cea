/* What the commands that read an audit log share: its name on the command line, and the reading. */
#pragma once

#include "tools/cli/options.h"
#include "tools/records/reader.h"

enum {
    INPUT_STATUS_FAILED = 125,
};

/*
 * Applies the options on both sides of the log's name. `*log` starts as NULL, and an option may set
 * it in place of that name. Returns as options_parse does.
 */
int input_parse(const struct usage *usage, char **words, const char **log);

/* Returns a negative errno, after saying why, to end the reading. */
typedef int input_visitor(const struct record *record, size_t line, void *context);

/* Visits each record of a file, or of standard input for "-". Reports cut-off lines and errors. */
int input_read(const char *log, input_visitor *visit, void *context);

/* The same, and adds the number of cut-off lines to `*cuts`. */
int input_read_counting(const char *log, input_visitor *visit, void *context, size_t *cuts);

/* Prints and empties a buffer once it is large, or in any case if `is_last`. */
int input_flush(struct buffer *out, bool is_last);

/* Adds what a call was aimed at, as the summary of a run spells it. */
void input_add_target(struct buffer *out, const struct record *record);
