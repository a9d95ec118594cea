/* mkdir, mknod and symlink: the calls that make a new name for a new file. */
#include "supervisor/fs/change.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"

static int act(const struct change *change)
{
    const struct entry *entry = change->entry;
    if (change->op == OP_SYMLINK)
        return errno_of(symlinkat(change->link_text, entry->parent, entry->name));
    WITH_CALLERS_UMASK(change->call);
    if (change->op == OP_MKDIR)
        return errno_of(mkdirat(entry->parent, entry->name, change->mode & ALLPERMS));
    return errno_of(
        mknodat(entry->parent, entry->name, change->mode, *(unsigned *)change->context));
}

static long make(struct call *call, int dirfd, uint64_t address, struct change change)
{
    AUTO_PATH_ARG struct path_arg path;
    path_arg_fetch(call, &path, dirfd, address, 0);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    /* A symlink can redirect what the guard is following, and git's can replace a file. */
    TREE_LOCKED(call, change.op == OP_SYMLINK ? LOCK_EXCLUSIVE : LOCK_SHARED);
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    error = resolve_new(call, &path, change.op == OP_MKDIR, &entry);
    if (error < 0)
        return error;
    change.entry = &entry;
    change.act = act;
    return change_apply(call, &change);
}

static long make_folder(struct call *call, int dirfd, const uint64_t *args)
{
    mode_t mode = S_IFDIR | (args[1] & ALLPERMS);
    return make(call, dirfd, args[0], (struct change){.op = OP_MKDIR, .mode = mode});
}

long fs_mkdir(struct call *call)
{
    return make_folder(call, AT_FDCWD, call->args);
}

long fs_mkdirat(struct call *call)
{
    return make_folder(call, (int)call->args[0], call->args + 1);
}

/* The supervisor has no CAP_MKNOD, so the kernel refuses devices. */
static long make_node(struct call *call, int dirfd, const uint64_t *args)
{
    mode_t mode = args[1] & (S_IFMT | ALLPERMS);
    if (!(mode & S_IFMT))
        mode |= S_IFREG;
    if (S_ISDIR(mode))
        return -EPERM;
    if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode) && !S_ISCHR(mode) && !S_ISBLK(mode))
        return -EINVAL;
    unsigned device = (unsigned)args[2];
    return make(call, dirfd, args[0], (struct change){OP_MKNOD, .mode = mode, .context = &device});
}

long fs_mknod(struct call *call)
{
    return make_node(call, AT_FDCWD, call->args);
}

long fs_mknodat(struct call *call)
{
    return make_node(call, (int)call->args[0], call->args + 1);
}

static long make_symlink(struct call *call, int dirfd, uint64_t address)
{
    char text[PATH_MAX];
    int length = call_read_string(call, call->args[0], text, sizeof(text));
    if (length <= 0)
        return length < 0 ? length : -ENOENT;
    struct change change = {.op = OP_SYMLINK, .mode = S_IFLNK | ACCESSPERMS, .link_text = text};
    return make(call, dirfd, address, change);
}

long fs_symlink(struct call *call)
{
    return make_symlink(call, AT_FDCWD, call->args[1]);
}

long fs_symlinkat(struct call *call)
{
    return make_symlink(call, (int)call->args[1], call->args[2]);
}
