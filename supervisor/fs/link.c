/* Hard links. */
#include "supervisor/fs/change.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"

/* Following the link in procfs ends at the pinned file, even if that is itself a symlink. */
static int act(const struct change *change)
{
    char link[FD_PATH_SIZE];
    return errno_of(linkat(AT_FDCWD, fd_path(change->entry->object, link), change->to->parent,
                           change->to->name, AT_SYMLINK_FOLLOW));
}

static int inevitable(const struct change *change)
{
    if (!fd_same_mount(change->entry->object, change->to->parent))
        return -EXDEV;
    return S_ISDIR(change->entry->status.st_mode) ? -EPERM : 0;
}

/* Before Linux 6.10, AT_EMPTY_PATH needs a capability. Without it this gives ENOENT, not EBADF. */
static bool kernel_refuses_empty_path(void)
{
    return errno_of(linkat(-1, "x", -1, "x", AT_EMPTY_PATH)) == -ENOENT;
}

static long link_at(struct call *call, int from_dirfd, uint64_t from_address, int to_dirfd,
                    uint64_t to_address, int flags)
{
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    if ((flags & AT_EMPTY_PATH) && kernel_refuses_empty_path())
        return -ENOENT;
    AUTO_PATH_ARG struct path_arg from_path;
    path_arg_fetch(call, &from_path, from_dirfd, from_address, flags);
    AUTO_PATH_ARG struct path_arg to_path;
    path_arg_fetch(call, &to_path, to_dirfd, to_address, 0);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    TREE_LOCKED(call, LOCK_SHARED);
    AUTO_ENTRY struct entry from = ENTRY_NONE;
    AUTO_ENTRY struct entry to = ENTRY_NONE;
    int follow = flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW;
    if ((error = resolve_existing(call, &from_path, follow, &from)) < 0 ||
        (error = resolve_new(call, &to_path, false, &to)) < 0)
        return error;
    if (entry_is_anonymous(&from))
        return -EXDEV;
    struct change change = {
        .op = OP_LINK, .entry = &from, .to = &to, .act = act, .inevitable = inevitable};
    return change_apply(call, &change);
}

long fs_link(struct call *call)
{
    return link_at(call, AT_FDCWD, call->args[0], AT_FDCWD, call->args[1], 0);
}

long fs_linkat(struct call *call)
{
    const uint64_t *args = call->args;
    return link_at(call, (int)args[0], args[1], (int)args[2], args[3], (int)args[4]);
}
