/* Terminals: the ptys that the run has opened, and the caller's controlling one. */
#pragma once

#include "supervisor/fs/entry.h"

struct terminals {
    pthread_mutex_t lock;
    /* O_PATH on each pty's slave. Its link count drops to 0 before its number can be reused. */
    int *pins;
    size_t count; /* the kernel's limit on ptys bounds it */
};

/* Records the pty of a master that has just been opened. */
void terminals_adopt(struct terminals *terminals, int master);

/* Whether `entry`, which must be pinned, is the slave of one of those. */
bool terminals_own(struct terminals *terminals, const struct entry *entry);

/* Opens what /dev/tty means to the caller. */
int terminals_open_controlling(struct call *call, int flags);

/* The path of a pty's slave. The caller frees it. */
char *terminals_pty_path(long number);
