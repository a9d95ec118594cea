/* unlink and rmdir. */
#include "supervisor/fs/change.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/fs/scan.h"

enum {
    SLOW_TO_FREE_BLOCKS = 2048,
};

static int act(const struct change *change)
{
    return errno_of(unlinkat(change->entry->parent, change->entry->name, change->flags));
}

static int stop_at_first(const struct scan_item *item, void *context)
{
    (void)item;
    (void)context;
    return -ENOTEMPTY;
}

static int inevitable(const struct change *change)
{
    const struct entry *entry = change->entry;
    bool is_folder = S_ISDIR(entry->status.st_mode);
    if (!(change->flags & AT_REMOVEDIR))
        return is_folder ? -EISDIR : 0;
    if (!is_folder)
        return -ENOTDIR;
    int error = scan_tree(entry->parent, entry->name, stop_at_first, NULL);
    return error == -ENOTEMPTY ? error : 0;
}

static int check_name(const struct entry *entry, int flags)
{
    bool wants_folder = flags & AT_REMOVEDIR;
    if (entry_is_dots(entry) && !wants_folder)
        return -EISDIR;
    if (entry_is_dots(entry) && entry->name[0] == '/')
        return -EBUSY;
    if (entry_is_dots(entry))
        return entry->name[1] ? -ENOTEMPTY : -EINVAL;
    if (entry->name_too_long)
        return -ENAMETOOLONG;
    if (!entry->exists)
        return -ENOENT;
    if (entry->wants_folder && !wants_folder)
        return S_ISDIR(entry->status.st_mode) ? -EISDIR : -ENOTDIR;
    return 0;
}

static long remove_at(struct call *call, int dirfd, uint64_t address, int flags)
{
    if (flags & ~AT_REMOVEDIR)
        return -EINVAL;
    AUTO_PATH_ARG struct path_arg path;
    path_arg_fetch(call, &path, dirfd, address, 0);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    error = resolve_entry(call, &path, &(struct lookup){LAST_NAME}, &entry);
    if (error < 0 || (error = check_name(&entry, flags)) < 0)
        return error;
    /* Freeing a large file is slow. Keeping it open puts that off until the lock is released. */
    if (entry.status.st_blocks > SLOW_TO_FREE_BLOCKS)
        entry_pin(&entry);
    struct change change = {
        .op = OP_DELETE, .entry = &entry, .flags = flags, .act = act, .inevitable = inevitable};
    return change_apply(call, &change);
}

long fs_unlink(struct call *call)
{
    return remove_at(call, AT_FDCWD, call->args[0], 0);
}

long fs_rmdir(struct call *call)
{
    return remove_at(call, AT_FDCWD, call->args[0], AT_REMOVEDIR);
}

long fs_unlinkat(struct call *call)
{
    return remove_at(call, (int)call->args[0], call->args[1], (int)call->args[2]);
}
