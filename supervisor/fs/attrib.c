#include "supervisor/fs/attrib.h"

#include "supervisor/fs/lock.h"
#include "supervisor/fs/resolve.h"

#include <fcntl.h>

struct attrib_target attrib_by_path(uint64_t address, int at_flags)
{
    return (struct attrib_target){AT_FDCWD, address, at_flags};
}

struct attrib_target attrib_by_fd(uint64_t fd)
{
    return (struct attrib_target){.fd = (int)fd, .is_by_fd = true};
}

struct attrib_target attrib_at(uint64_t dirfd, uint64_t address, uint64_t at_flags)
{
    return (struct attrib_target){(int)dirfd, address, (int)at_flags};
}

bool attrib_has_valid_flags(struct attrib_target target)
{
    return !(target.at_flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
}

int attrib_needs_owner(const struct change *change)
{
    uid_t user = geteuid();
    return user != 0 && user != change->entry->status.st_uid ? -EPERM : 0;
}

long attrib_apply(struct call *call, struct attrib_target target, struct change change)
{
    if (!attrib_has_valid_flags(target))
        return -EINVAL;
    AUTO_PATH_ARG struct path_arg path;
    if (target.is_by_fd && target.takes_cwd && target.fd == AT_FDCWD)
        path_arg_set_cwd(call, &path);
    else if (target.is_by_fd)
        path_arg_fetch_fd(call, &path, target.fd);
    else
        path_arg_fetch(call, &path, target.fd, target.address, target.at_flags);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    TREE_LOCKED(call, LOCK_SHARED);
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    if ((error = resolve_existing(call, &path, target.at_flags, &entry)) < 0)
        return error;
    change.entry = &entry;
    return target.late_error ?: change_apply(call, &change);
}
