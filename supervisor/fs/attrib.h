/* The steps shared by every call that changes an existing file without opening it. */
#pragma once

#include "supervisor/fs/argument.h"
#include "supervisor/fs/change.h"

/* How a call names its file. */
struct attrib_target {
    int fd;
    uint64_t address;
    int at_flags;   /* AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH; any other is EINVAL */
    bool is_by_fd;  /* as in fchmod: there is no path, and O_PATH is refused */
    bool takes_cwd; /* with is_by_fd: AT_FDCWD is accepted */
    int late_error; /* an error in another argument, returned only if the file is found */
};

static inline struct attrib_target attrib_by_path(uint64_t address, int at_flags)
{
    return (struct attrib_target){AT_FDCWD, address, at_flags};
}

static inline struct attrib_target attrib_by_fd(uint64_t fd)
{
    return (struct attrib_target){.fd = (int)fd, .is_by_fd = true};
}

static inline struct attrib_target attrib_at(uint64_t dirfd, uint64_t address, uint64_t at_flags)
{
    return (struct attrib_target){(int)dirfd, address, (int)at_flags};
}

bool attrib_has_valid_flags(struct attrib_target target);

/* Finds the file, pins it and applies the change. Copy every other argument before this. */
long attrib_apply(struct call *call, struct attrib_target target, struct change change);

/* For change.inevitable, where only the file's owner may make the change. */
int attrib_needs_owner(const struct change *change);
