/*
 * The digests of audit logs, kept in the state folder, which no run can write. Each log has one
 * small file there, named after its path and rewritten after every record. docs/evidence.md has
 * the format.
 */
#pragma once

#include "policy/base/sha256.h"

#include <limits.h>
#include <stdbool.h>

enum {
    DIGESTS_MAX = 1000, /* beyond this, those that were written longest ago are dropped */
    DIGEST_RUN_SIZE = 17,
};

struct log_digest {
    bool has_ended; /* the last record is an `exit` */
    char run[DIGEST_RUN_SIZE];
    int64_t seq; /* of the last record */
    int64_t bytes;
    char sha256[SHA256_HEX_SIZE];
    char path[PATH_MAX]; /* of the log, resolved */
};

/*
 * Opens and locks the digest of the log that the user called `name` and that lies at `path`. It
 * makes an empty one if need be. Returns the descriptor.
 */
int digests_claim(const char *state_folder, const char *name, const char *path);

/* Opens the digest of the log that was written under this name, or else of the one it leads to. */
int digests_open(const char *state_folder, const char *name);

/* -ENOENT if it is empty, -EPROTONOSUPPORT if a later release wrote it, -EBADMSG if damaged. */
int digest_read(int fd, struct log_digest *digest);
int digest_write(int fd, const struct log_digest *digest);

/* Whether a run has claimed it and is still going. */
bool digest_is_claimed(int fd);

/* Finds the log that has these contents. */
bool digests_find(const char *state_folder, const char *sha256, struct log_digest *digest);
