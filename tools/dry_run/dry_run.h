/* A run that starts no command, for the questions of supervisor/explain/explain.h. */
#pragma once

#include "supervisor/explain/explain.h"

struct dry_run {
    struct host host;
    struct session session;
    struct command command;
    struct run_options options;
    pid_t caller; /* an idle child, in the place of the command */
    int lifeline; /* the child exits when this pipe is closed */
};

#define AUTO_DRY_RUN CLEANUP(dry_run_end)

/* Starts a zeroed dry run, which must not be moved afterwards. Prints the reason if it fails. */
int dry_run_start(struct policy_builder *builder, struct dry_run *dry_run);
void dry_run_end(struct dry_run *dry_run);

/* As explain_file, explain_host and explain_socket. */
int dry_run_file(struct dry_run *dry_run, enum access access, const char *path,
                 struct explanation *explanation);
void dry_run_host(struct dry_run *dry_run, const struct domain *host,
                  struct explanation *explanation);
int dry_run_socket(struct dry_run *dry_run, const char *path, struct explanation *explanation);

/* Whether the supervisor would judge reads, and not the kernel. Adds the reason to `why`. */
bool dry_run_reads(struct dry_run *dry_run, struct buffer *why);
