#include "supervisor/fs/attrib.h"

#include "supervisor/fs/resolve.h"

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
    if (target.is_by_fd)
        path_arg_fetch_fd(call, &path, target.fd, target.takes_cwd);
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
