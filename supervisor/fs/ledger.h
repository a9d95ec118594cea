/*
 * What runs did that later runs must know, kept in stile's state folder, which no run can change.
 *
 * A record is a symlink whose name is a hash of its text. So it appears whole or not at all, needs
 * no lock, and is found with one call. The text is "1 DEVICE INODE BIRTH PATH/PROJECT": the format,
 * the identity of the file at PATH, and two absolute paths, which meet at the only "//".
 *
 * Landlock keeps the supervisor out of the state folder, so it sends its records to the keeper.
 */
#pragma once

#include "supervisor/core/identity.h"

enum {
    LEDGER_MAX_TEMPORARY = 1024, /* records, over all projects; the oldest go first */
};

enum ledger_kind {
    LEDGER_TEMPORARY,  /* a run in the project made this entry of /tmp or /var/tmp */
    LEDGER_REPOSITORY, /* a run made or removed the .git of this folder, which it did not make */
};

/* The birth time tells a file from a later one that reuses its inode number. */
struct ledger_file {
    struct identity identity;
    int64_t birth; /* in nanoseconds, or 0 if the file system does not keep it */
};

/* Identifies `name` in the folder `parent`, without following a link. */
int ledger_identify(int parent, const char *name, struct ledger_file *file);

struct ledger_record {
    enum ledger_kind kind;
    struct ledger_file file;
    const char *path;
    const char *project; /* for LEDGER_TEMPORARY */
};

/* Where a record is stored, to be freed; or NULL if it is not. `state` may be NULL. */
char *ledger_find(const char *state, const struct ledger_record *record);

/* In the supervisor: passes a record to the keeper. */
void ledger_send(int socket, const struct ledger_record *record);

/* In the keeper: stores one record. -EAGAIN if none is waiting, -EPIPE if no more can come. */
int ledger_serve(int socket, const char *state);
