/*
 * Disk space that a run reserves, as a file in the store, so that its end state can be written and
 * it can be undone even if the disk fills up. The file shrinks whenever such a write lacks space.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#define ROOM_FILE "room"

/* Upper bounds on what the end state and an undo write to the store, not counting names. */
enum {
    ROOM_PER_NEW_NAME = 128, /* its record in the end state */
    ROOM_PER_OLD_NAME = 240, /* that, and the records that move it aside and back */
    ROOM_PER_OLD_FILE = 192, /* the records of how far it has been restored */
};

struct room {
    uint64_t promised; /* the sum of the above */
    uint64_t size;     /* of the file */
};

static inline bool room_is_lacking(int error)
{
    return error == -ENOSPC || error == -EDQUOT;
}

/* Reserves `bytes` more in `folder`. On failure nothing changes. */
int room_promise(struct room *room, int folder, uint64_t bytes);

/* Cancels a reservation, so that the next one can use its space. */
void room_withdraw(struct room *room, uint64_t bytes);

/* How many bytes are still reserved. */
uint64_t room_left(int folder);

/* Frees at least `bytes`, or all that is left. False if nothing was left. */
bool room_release(int folder, uint64_t bytes);
