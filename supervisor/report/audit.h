/* The audit log: JSON Lines, format 1. The caller serializes all calls. */
#pragma once

#include "policy/base/sha256.h"
#include "supervisor/report/report.h"

struct audit {
    int fd;
    struct stat file;
    off_t end;            /* of a regular file, which this run alone appends to */
    struct buffer record; /* the last one */
    bool deferred;        /* the last record waits for audit_amend */
    bool is_hashed;
    struct sha256 hash;        /* of all that the log holds, if it is hashed */
    struct sha256 hash_before; /* without the last record */
};

/* Says why if it fails. */
int audit_open(struct audit *audit, const char *path, bool is_hashed);
void audit_close(struct audit *audit);

int audit_start(struct audit *audit, const struct session *session, char *const *argv);
int audit_exit(struct audit *audit, int status);

/* `is_intent` marks a change not yet made. audit_amend must follow, and adds its error, if any. */
int audit_event(struct audit *audit, const struct actor *actor, const struct event *event,
                bool is_intent);
int audit_amend(struct audit *audit, int result);

bool audit_uses_default_profile(const struct policy *policy);
