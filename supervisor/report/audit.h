/* The audit log: JSON Lines, format 1. The caller serializes all calls. */
#pragma once

#include "supervisor/core/options.h"
#include "supervisor/report/digests.h"
#include "supervisor/report/redact.h"
#include "supervisor/report/report.h"

struct audit {
    const struct session *session;
    int fd;
    struct stat file;
    bool is_new_file;
    bool ends_mid_line;        /* what earlier runs left does */
    off_t end;                 /* of a regular file, which this run alone appends to */
    struct buffer record;      /* the last one */
    bool deferred;             /* the last record waits for audit_amend */
    struct sha256 hash;        /* of all that the log holds */
    struct sha256 hash_before; /* without the last record */

    struct log_digest digest; /* as of the last record */
    int digest_fd;            /* where that is kept; negative if nowhere */
    const char *earlier;      /* what was found in the file, for the `start` record; or NULL */
    bool has_started;         /* in this process */

    struct redaction redaction;
    struct buffer policy; /* as it was last logged */
    uint64_t policy_number;
};

/* Says why if it fails. */
int audit_open(struct audit *audit, const struct session *session);
void audit_close(struct audit *audit);

/*
 * A log holds words that the run chooses, so a symlink left by an earlier run must not start one
 * in, say, a shell's start-up file. Says why if it refuses.
 */
int audit_check_name(const struct audit *audit, const struct policy *policy);

int audit_start(struct audit *audit, const struct command_options *command);
int audit_exit(struct audit *audit, int status);

/* `is_intent` marks a change not yet made. audit_amend must follow, and adds its error, if any. */
int audit_event(struct audit *audit, const struct actor *actor, const struct event *event,
                bool is_intent);
int audit_amend(struct audit *audit, int result);

bool audit_uses_default_profile(const struct policy *policy);
