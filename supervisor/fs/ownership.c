/* chmod, chown, and the ioctls behind chattr: what only a file's owner may change. */
#include "supervisor/fs/attrib.h"
#include "supervisor/fs/handlers.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

static int set_mode(const struct change *change)
{
    char link[FD_PATH_SIZE];
    if (S_ISLNK(change->entry->status.st_mode))
        return -EOPNOTSUPP;
    return errno_of(chmod(fd_path(change->entry->object, link), change->mode));
}

static long change_mode(struct call *call, struct attrib_target target, uint64_t mode)
{
    struct change change = {OP_ATTRIB, .mode = mode & ALLPERMS, .sets_mode = true, .act = set_mode,
                            .inevitable = attrib_needs_owner};
    return attrib_apply(call, target, change);
}

long fs_chmod(struct call *call)
{
    return change_mode(call, attrib_by_path(call->args[0], 0), call->args[1]);
}

long fs_fchmod(struct call *call)
{
    return change_mode(call, attrib_by_fd(call->args[0]), call->args[1]);
}

long fs_fchmodat(struct call *call)
{
    return change_mode(call, attrib_at(call->args[0], call->args[1], 0), call->args[2]);
}

long fs_fchmodat2(struct call *call)
{
    return change_mode(call, attrib_at(call->args[0], call->args[1], call->args[3]), call->args[2]);
}

static int set_owner(const struct change *change)
{
    const uint64_t *ids = change->context;
    return errno_of(
        fchownat(change->entry->object, "", (uid_t)ids[0], (gid_t)ids[1], AT_EMPTY_PATH));
}

static long change_owner(struct call *call, struct attrib_target target, uint64_t *ids)
{
    struct change change = {OP_ATTRIB, .act = set_owner, .context = ids,
                            .inevitable = attrib_needs_owner};
    return attrib_apply(call, target, change);
}

long fs_chown(struct call *call)
{
    return change_owner(call, attrib_by_path(call->args[0], 0), call->args + 1);
}

long fs_lchown(struct call *call)
{
    return change_owner(call, attrib_by_path(call->args[0], AT_SYMLINK_NOFOLLOW), call->args + 1);
}

long fs_fchown(struct call *call)
{
    return change_owner(call, attrib_by_fd(call->args[0]), call->args + 1);
}

long fs_fchownat(struct call *call)
{
    return change_owner(call, attrib_at(call->args[0], call->args[1], call->args[4]),
                        call->args + 2);
}

static int has_no_flags(const struct change *change)
{
    mode_t type = change->entry->status.st_mode;
    return S_ISREG(type) || S_ISDIR(type) ? 0 : -ENOTTY;
}

/* The file's mode may forbid opening it again, so the caller's own descriptor is tried first. */
static int open_for_ioctl(struct call *call, const struct entry *entry)
{
    struct stat status;
    AUTO_FD int taken = call_take_fd(call, (int)call->args[0]);
    if (taken >= 0 && fstat(taken, &status) == 0 &&
        identity_is(identity_of(&entry->status), &status))
        return take_fd(&taken);

    char link[FD_PATH_SIZE];
    int fd = errno_of(open(fd_path(entry->object, link), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    return fd == -EACCES ? errno_of(open(link, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) : fd;
}

static int set_flags(const struct change *change)
{
    int error = has_no_flags(change);
    if (error < 0)
        return error;
    AUTO_FD int fd = open_for_ioctl(change->call, change->entry);
    return fd < 0 ? fd : errno_of(ioctl(fd, (unsigned)change->call->args[1], change->context));
}

/* If the caller's pointer is bad, the ioctl gets NULL, so EFAULT comes in the kernel's order. */
long fs_set_flags(struct call *call)
{
    struct fsxattr flags;
    size_t size = (unsigned)call->args[1] == FS_IOC_FSSETXATTR ? sizeof(flags) : sizeof(int);
    int error = call_read(call, call->args[2], &flags, size);
    struct change change = {OP_ATTRIB, .act = set_flags, .context = error < 0 ? NULL : &flags,
                            .inevitable = has_no_flags};
    return attrib_apply(call, attrib_by_fd(call->args[0]), change);
}
