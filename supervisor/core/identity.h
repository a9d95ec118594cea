/* Which file a status describes, in a form that can be compared and used as a key. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct identity {
    uint64_t device;
    uint64_t inode;
};

static inline struct identity identity_of(const struct stat *status)
{
    return (struct identity){status->st_dev, status->st_ino};
}

static inline bool identity_is(struct identity identity, const struct stat *status)
{
    return identity.device == status->st_dev && identity.inode == status->st_ino;
}
