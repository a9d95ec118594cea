/*
 * A run that starts no command. Questions go to the resolver, rules and guards that a real run
 * has, and nothing is then done: no file changes, and nothing is sent.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/net/domain.h"
#include "supervisor/core/command.h"

struct dry_run {
    struct host host;
    struct session session;
    struct command command;
    struct run_options options;
    pid_t caller; /* an idle child, in the place of the command */
    int lifeline; /* it ends when this is closed */
};

/* Zeroed, it is ready. */
struct explanation {
    struct verdict verdict;
    struct buffer target;  /* what the verdict fell on, resolved */
    struct buffer subject; /* the argument for the rule's flag, if that is not the target */
    struct buffer notes;   /* what else bears on it, each ended by a NUL */
    bool lacks_permission; /* the file's own permissions refuse it, outside a run too */
};

#define AUTO_DRY_RUN CLEANUP(dry_run_end)
#define AUTO_EXPLANATION CLEANUP(explanation_free)

/* Starts a zeroed rehearsal, which must then stay in place. Says why if it cannot. */
int dry_run_start(struct policy_builder *builder, struct dry_run *dry_run);
void dry_run_end(struct dry_run *dry_run);

void explanation_free(struct explanation *explanation);
PRINTF_LIKE(2, 3) void explanation_note(struct explanation *explanation, const char *format, ...);

/*
 * Rules on ACCESS_READ, ACCESS_WRITE or ACCESS_DELETE. A write is of any contents, after making the
 * missing folders. To write a folder is to make a file in it, and to delete one
 * is to delete all that it holds. Fails as the call would where the path leads nowhere.
 */
int dry_run_file(struct dry_run *dry_run, enum access access, const char *path,
                 struct explanation *explanation);

/* `host` is a name or one address. Without a port, a name is allowed if any port of it is. */
void dry_run_host(struct dry_run *dry_run, const struct domain *host,
                  struct explanation *explanation);

/* A Unix socket's path, or "@name". */
int dry_run_socket(struct dry_run *dry_run, const char *path, struct explanation *explanation);

/* Gives the path that a call which follows links would come to, whether or not it exists. */
int dry_run_resolve(struct dry_run *dry_run, const char *path, struct buffer *resolved);

/* Whether the supervisor would judge reads, and not the kernel. Adds the reason to `why`. */
bool dry_run_reads(struct dry_run *dry_run, struct buffer *why);
