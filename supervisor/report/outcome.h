/*
 * How a command ended, as its supervisor saw it. It holds no pointers, since it reaches the process
 * that writes the result through shared memory or a session's socket. A zeroed one is empty.
 */
#pragma once

#include "policy/base/sha256.h"
#include "supervisor/report/refusals.h"

enum {
    OUTCOME_MAX_LISTED = 100,          /* distinct refusals */
    OUTCOME_MAX_LIST_BYTES = 32 << 10, /* so that a whole result fits in an empty pipe */
    OUTCOME_MAX_MESSAGE = 2048,
};

struct outcome {
    bool has_ended;   /* the command did, with `status` */
    bool has_failed;  /* stile did, or the command could not be executed */
    bool is_orphaned; /* --die-with-parent ended it */
    int status;
    int signal;     /* that ended the command, or 0 */
    char limit[16]; /* the name of the limit that ended the run, or empty */
    int64_t cpu_microseconds;
    int64_t peak_memory;

    uint64_t refusals;
    char refused[OUTCOME_MAX_LIST_BYTES]; /* JSON objects, with commas between them */

    uint64_t log_bytes;
    char log_sha256[SHA256_HEX_SIZE]; /* or empty */

    atomic_size_t message_length; /* counts what did not fit too */
    char message[OUTCOME_MAX_MESSAGE];
};

/* Adds a line to the message, or as much of it as fits. Any thread may call it. */
void outcome_add_message(struct outcome *outcome, const char *line);

void outcome_set_limit(struct outcome *outcome, const char *name);
void outcome_set_refusals(struct outcome *outcome, struct refusals *refusals);
