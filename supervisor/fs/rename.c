/* rename, with the flags of renameat2. */
#include "supervisor/fs/change.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/fs/scratch.h"

#include <stdio.h>

static int act(const struct change *change)
{
    const struct entry *from = change->entry, *to = change->to;
    unsigned flags = (unsigned)change->flags;
    /* The name was judged as a free one, but another job may have taken it since. */
    if (!to->exists && scratch_is_shared(change->call->session, to->path)) {
        int error = errno_of(
            renameat2(from->parent, from->name, to->parent, to->name, flags | RENAME_NOREPLACE));
        if (error != -EINVAL) /* from a file system without that flag */
            return error;
    }
    return errno_of(renameat2(from->parent, from->name, to->parent, to->name, flags));
}

static int folder_of(const struct entry *entry)
{
    return entry->parent >= 0 ? entry->parent : entry->object;
}

static int check_mounts(const struct change *change)
{
    return fd_same_mount(folder_of(change->entry), folder_of(change->to)) ? 0 : -EXDEV;
}

static bool is_deleted(int folder)
{
    struct stat status;
    return fstat(folder, &status) == 0 && status.st_nlink == 0;
}

static int check_names(const struct entry *from, const struct entry *to, int flags)
{
    bool exchanges = flags & RENAME_EXCHANGE;
    if (entry_is_dots(from))
        return -EBUSY;
    if (entry_is_dots(to))
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (from->name_too_long || (from->exists && to->name_too_long))
        return -ENAMETOOLONG;
    if (!from->exists || (exchanges && !to->exists))
        return -ENOENT;
    if (to->exists && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    if (!to->exists && (from->wants_folder || to->wants_folder) && is_deleted(to->parent))
        return -ENOENT;
    if (to->wants_folder && !S_ISDIR((exchanges ? to : from)->status.st_mode))
        return -ENOTDIR;
    return from->wants_folder && !S_ISDIR(from->status.st_mode) ? -ENOTDIR : 0;
}

static long rename_at(struct call *call, int from_dirfd, uint64_t from_address, int to_dirfd,
                      uint64_t to_address, int flags)
{
    if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT)) ||
        ((flags & RENAME_EXCHANGE) && flags != RENAME_EXCHANGE))
        return -EINVAL;
    AUTO_PATH_ARG struct path_arg from_path;
    path_arg_fetch(call, &from_path, from_dirfd, from_address, 0);
    AUTO_PATH_ARG struct path_arg to_path;
    path_arg_fetch(call, &to_path, to_dirfd, to_address, 0);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    AUTO_ENTRY struct entry from = ENTRY_NONE;
    AUTO_ENTRY struct entry to = ENTRY_NONE;
    const struct lookup lookup = {LAST_NAME};
    if ((error = resolve_entry(call, &from_path, &lookup, &from)) < 0 ||
        (error = resolve_entry(call, &to_path, &lookup, &to)) < 0)
        return error;

    struct change change = {OP_RENAME,      &from,      &to,
                            .flags = flags, .act = act, .inevitable = check_mounts};
    if ((error = check_names(&from, &to, flags)) < 0)
        return check_mounts(&change) < 0 ? -EXDEV : error;
    return change_apply(call, &change);
}

long fs_rename(struct call *call)
{
    return rename_at(call, AT_FDCWD, call->args[0], AT_FDCWD, call->args[1], 0);
}

long fs_renameat(struct call *call)
{
    const uint64_t *args = call->args;
    return rename_at(call, (int)args[0], args[1], (int)args[2], args[3], 0);
}

long fs_renameat2(struct call *call)
{
    const uint64_t *args = call->args;
    return rename_at(call, (int)args[0], args[1], (int)args[2], args[3], (int)args[4]);
}
