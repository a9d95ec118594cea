/*
 * A run that starts no command. Questions go to the resolver, rules and guards that a real run
 * has, and nothing is then done: no file changes, and nothing is sent.
 */
#pragma once

#include "policy/net/domain.h"
#include "supervisor/core/command.h"

struct dry_run {
    struct host host;
    struct session session;
    struct command command;
    struct run_options options;
    pid_t caller; /* an idle child, in the place of the command */
    int lifeline; /* the child exits when this pipe is closed */
};

/* A zeroed explanation is empty. */
struct explanation {
    struct verdict verdict;
    struct buffer target;  /* what the verdict fell on, resolved */
    struct buffer subject; /* the argument for the rule's flag, if that is not the target */
    struct buffer notes;   /* further remarks, each ended by a NUL */
    bool lacks_permission; /* the file's own permissions refuse it, outside a run too */
};

#define AUTO_DRY_RUN CLEANUP(dry_run_end)
#define AUTO_EXPLANATION CLEANUP(explanation_free)

/* Starts a zeroed dry run, which must not be moved afterwards. Prints the reason if it fails. */
int dry_run_start(struct policy_builder *builder, struct dry_run *dry_run);
void dry_run_end(struct dry_run *dry_run);

void explanation_free(struct explanation *explanation);
PRINTF_LIKE(2, 3) void explanation_note(struct explanation *explanation, const char *format, ...);

/*
 * Explains ACCESS_READ, ACCESS_WRITE or ACCESS_DELETE. A write includes making the missing folders,
 * and may be of any contents. Writing a folder means making a file in it; deleting one means
 * deleting all that it holds. If the path cannot be resolved, returns the error of a real call.
 */
int dry_run_file(struct dry_run *dry_run, enum access access, const char *path,
                 struct explanation *explanation);

/* `host` is a name or one address. Without a port, a name is allowed if any port of it is. */
void dry_run_host(struct dry_run *dry_run, const struct domain *host,
                  struct explanation *explanation);

/* A Unix socket's path, or "@name". */
int dry_run_socket(struct dry_run *dry_run, const char *path, struct explanation *explanation);

/* Gives the path with its symlinks resolved, whether or not it exists. */
int dry_run_resolve(struct dry_run *dry_run, const char *path, struct buffer *resolved);

/* Whether the supervisor would judge reads, and not the kernel. Adds the reason to `why`. */
bool dry_run_reads(struct dry_run *dry_run, struct buffer *why);
