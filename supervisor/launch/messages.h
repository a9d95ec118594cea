/*
 * Carries stile's own messages to standard error by way of the keeper. That descriptor may be a
 * pipe that nobody reads, and a message must not hold up the end of the run, its log or its undo.
 */
#pragma once

#include "policy/base/buffer.h"

#include <poll.h>
#include <stdbool.h>

struct messages {
    int reader, writer; /* the ends of a pipe */
    int output;         /* the real standard error */
    struct buffer pending;
};

/* In the keeper, before it forks the supervisor. */
int messages_open(struct messages *messages);
void messages_close(struct messages *messages);

/* Points this process's standard error at the pipe, or back at the real one. */
void messages_divert(const struct messages *messages);
void messages_restore(const struct messages *messages);

/* In the keeper: the event that lets messages_pass write more. It has no descriptor if idle. */
struct pollfd messages_output_event(const struct messages *messages);

/* In the keeper: empties the pipe, and writes as much as it can without waiting. */
void messages_pass(struct messages *messages);
