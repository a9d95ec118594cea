/* unlink and rmdir. */
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/change.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/fs/scan.h"

#include <linux/magic.h>
#include <sys/vfs.h>

enum {
    SLOW_TO_FREE_BLOCKS = 2048,
};

static int act(const struct change *change)
{
    int error = errno_of(unlinkat(change->entry->parent, change->entry->name, change->flags));
    if (change->shares_tree)
        lock_note_removal(change->call);
    return error;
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

/* File locks go by inode number, which some file systems change, as overlayfs does at copy-up. */
static bool has_lasting_inode(struct entry *entry)
{
    static _Thread_local dev_t last_device;
    static _Thread_local bool is_lasting;
    struct statfs filesystem;
    if (entry->status.st_dev == last_device)
        return is_lasting;
    if (entry_pin(entry) < 0 || fstatfs(entry->object, &filesystem) < 0)
        return false;
    unsigned type = (unsigned)filesystem.f_type;
    last_device = entry->status.st_dev;
    is_lasting = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
                 type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC;
    return is_lasting;
}

/*
 * Whether the file's own lock is enough. Once the name is free, another call can take it before
 * this one has noted the deletion. That would mislead the tables that go by name: those of undo, of
 * the disk limit, and of the entries that the run has made directly in a folder such as /tmp.
 */
static bool can_share_tree(struct session *session, struct entry *entry)
{
    if (!S_ISREG(entry->status.st_mode) || session->undo || session->files->note_change)
        return false;
    const struct rule *rule =
        policy_check_path(session_policy(session), ACCESS_WRITE, entry->path).rule;
    return !scratch_tracks(rule, entry->path) && has_lasting_inode(entry);
}

static int try_remove(struct call *call, const struct path_arg *path, int flags,
                      enum lock_mode mode)
{
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    TREE_LOCKED(call, mode);
    int error = resolve_entry(call, path, &(struct lookup){LAST_NAME, .unlinks = true}, &entry);
    if (error < 0 || (error = check_name(&entry, flags)) < 0)
        return error;
    if (mode == LOCK_SHARED && !can_share_tree(call->session, &entry))
        return CHANGE_NEEDS_TREE;
    /*
     * Freeing a folder or a large file is slow. Keeping it open puts that off until no lock is
     * held.
     */
    if (S_ISDIR(entry.status.st_mode) || entry.status.st_blocks > SLOW_TO_FREE_BLOCKS)
        entry_pin(&entry);
    struct change change = {.op = OP_DELETE,
                            .entry = &entry,
                            .flags = flags,
                            .shares_tree = mode == LOCK_SHARED,
                            .act = act,
                            .inevitable = inevitable};
    return change_apply(call, &change);
}

static long remove_at(struct call *call, int dirfd, uint64_t address, int flags)
{
    if (flags & ~AT_REMOVEDIR)
        return -EINVAL;
    AUTO_PATH_ARG struct path_arg path;
    path_arg_fetch(call, &path, dirfd, address, 0);
    int result = call_confirm(call);
    if (result == 0)
        result = flags ? CHANGE_NEEDS_TREE : try_remove(call, &path, flags, LOCK_SHARED);
    return result == CHANGE_NEEDS_TREE ? try_remove(call, &path, flags, LOCK_EXCLUSIVE) : result;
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
