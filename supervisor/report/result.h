/*
 * `--result`: one JSON object that says how a run ended. See docs/results.md.
 *
 * The keeper writes it, or in a named session the client. The supervisor hands them an outcome.
 * A process has at most one result. Every function but result_open takes NULL and does nothing.
 */
#pragma once

#include "supervisor/report/outcome.h"

struct result;

/*
 * Opens and empties the file. From then on stile's messages are kept for it, and a signal that ends
 * this process before it holds its signals leaves a result too. Says why if it fails.
 */
int result_open(const char *path, struct result **result);
void result_free(struct result *result);

/* In a child that takes over the run from the process that opened the result. */
void result_take_over(struct result *result);

const struct stat *result_file(const struct result *result);

/* Absolute, but with its symlinks. NULL if no path leads to the file. */
const char *result_path(const struct result *result);

/* Call these around the fork of the supervisor. No other child shares the outcome. */
int result_before_fork(struct result *result);
void result_after_fork(struct result *result, bool is_supervisor);

/* The outcome that this process is to fill in, or NULL. */
struct outcome *result_outcome(struct result *result);

/* Notes that the command could not be executed, whatever status its process then has. */
void result_note_failure(struct result *result);

/* Takes the outcome of a session's command. */
void result_adopt(struct result *result, const struct outcome *outcome);

/* Adds to the message the lines that another process of stile's had this one print. */
void result_add_printed(struct result *result, const char *lines);

/* In the keeper, once the supervisor has ended: takes the outcome that it left. */
void result_collect(struct result *result);

/* Call it for each signal that is passed on to the command. */
void result_hear_signal(struct result *result, int signal, bool is_from_terminal);

/* Writes the result, unless that has been done. Returns the status that stile is to exit with. */
int result_write(struct result *result, int status);

/* In a supervisor whose keeper has been killed. */
void result_write_for_keeper(struct result *result, int status);
