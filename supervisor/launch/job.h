/* A job is one command of a session, as the supervisor sees it: from its order to its status. */
#pragma once

#include "supervisor/launch/launch.h"
#include "supervisor/launch/packet.h"

struct jobs *jobs_new(const struct launch *launch);

/* How many are running. */
unsigned jobs_count(struct jobs *jobs);

/* Has a leader forked for the next command. Call it when no client is waiting. */
void jobs_keep_spare(struct jobs *jobs);

/* Makes the starter exit. Jobs that have begun go on. */
void jobs_close(struct jobs *jobs);

/*
 * Runs a REQUEST_RUN to its end, and passes signals and stops between it and the client. Returns
 * its status, and adds to `reply` what the client is to print.
 */
int job_run(struct jobs *jobs, int client, pid_t client_pid, struct packet *request,
            struct buffer *reply);
