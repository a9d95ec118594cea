/* Reads and restores a file's owner, mode, times, xattrs and chattr flags. See contents.h. */
#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

enum {
    OWNERS_FLAGS = FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL |
                   FS_NOATIME_FL | FS_NOTAIL_FL | FS_DIRSYNC_FL | FS_TOPDIR_FL,
};

/* Returns the length of the list. */
static int list_xattrs(const char *path, char *names)
{
    int length = errno_of(listxattr(path, NULL, 0));
    if (length > 0)
        length = errno_of(listxattr(path, names, XATTR_LIST_MAX));
    return length == -EOPNOTSUPP ? 0 : length;
}

int attributes_read(int pin, struct buffer *xattrs)
{
    char link[FD_PATH_SIZE];
    AUTO_FREE char *names = must(malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX));
    char *value = names + XATTR_LIST_MAX;
    int length = list_xattrs(fd_path(pin, link), names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        int size = errno_of(getxattr(link, name, value, XATTR_SIZE_MAX));
        if (size == -ENODATA)
            continue;
        if (size < 0)
            return size;
        buffer_format(xattrs, "%s%c%d%c", name, 0, size, 0);
        buffer_append(xattrs, value, (size_t)size);
    }
    return length < 0 ? length : 0;
}

struct xattr {
    const char *name, *value;
    size_t size;
};

/* Reads the saved xattr at `*next`, and moves past it. */
static int next_xattr(const struct undo_node *node, const char **next, struct xattr *xattr)
{
    const char *end = node->xattrs + node->xattrs_length;
    const char *number = *next + strlen(*next) + 1;
    const char *value = number < end ? number + strlen(number) + 1 : NULL;
    size_t size = value ? strtoul(number, NULL, 10) : 0;
    if (!value || value > end || size > (size_t)(end - value))
        return -EBADMSG;
    *xattr = (struct xattr){*next, value, size};
    *next = value + size;
    return 0;
}

bool attributes_match(int pin, const struct undo_node *node)
{
    AUTO_BUFFER struct buffer present = {0};
    if (attributes_read(pin, &present) < 0 || present.length != node->xattrs_length)
        return false;
    char link[FD_PATH_SIZE];
    AUTO_FREE char *value = must(malloc(XATTR_SIZE_MAX));
    for (const char *next = node->xattrs; next < node->xattrs + node->xattrs_length;) {
        struct xattr xattr;
        if (next_xattr(node, &next, &xattr) < 0 ||
            getxattr(fd_path(pin, link), xattr.name, value, XATTR_SIZE_MAX) !=
                (ssize_t)xattr.size ||
            memcmp(value, xattr.value, xattr.size) != 0)
            return false;
    }
    return true;
}

unsigned attributes_inode_flags(int pin, mode_t type)
{
    unsigned flags = 0;
    AUTO_FD int fd = S_ISREG(type) || S_ISDIR(type) ? contents_open(pin, O_RDONLY) : -1;
    return fd >= 0 && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? flags & OWNERS_FLAGS : 0;
}

static void restore_inode_flags(int pin, const struct undo_node *node)
{
    mode_t type = node->before.st_mode;
    unsigned flags = 0;
    AUTO_FD int fd = S_ISREG(type) || S_ISDIR(type) ? contents_open(pin, O_RDONLY) : -1;
    if (fd < 0 || ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ||
        (flags & OWNERS_FLAGS) == node->inode_flags)
        return;
    flags = (flags & ~(unsigned)OWNERS_FLAGS) | (node->inode_flags & OWNERS_FLAGS);
    (void)ioctl(fd, FS_IOC_SETFLAGS, &flags);
}

/* It is no failure if we may not set an attribute, or the file system does not support it. */
static int ignore_refusal(int result)
{
    int error = errno_of(result);
    return error == -EPERM || error == -EACCES || error == -EOPNOTSUPP || error == -EINVAL ? 0
                                                                                           : error;
}

static int restore_xattrs(int pin, const struct undo_node *node)
{
    if (attributes_match(pin, node))
        return 0;
    char link[FD_PATH_SIZE];
    AUTO_FREE char *names = must(malloc(XATTR_LIST_MAX));
    int length = list_xattrs(fd_path(pin, link), names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1)
        (void)removexattr(link, name);

    for (const char *next = node->xattrs; next < node->xattrs + node->xattrs_length;) {
        struct xattr xattr;
        int error = next_xattr(node, &next, &xattr)
                        ?: ignore_refusal(setxattr(link, xattr.name, xattr.value, xattr.size, 0));
        if (error < 0)
            return error;
        /* An ACL sets the mode too, and the next attribute needs the permission to write. */
        if (!S_ISLNK(node->before.st_mode))
            (void)chmod(link, (node->before.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR);
    }
    return 0;
}

int attributes_restore_times(int pin, const struct undo_node *node)
{
    char link[FD_PATH_SIZE];
    const struct timespec times[] = {node->before.st_atim, node->before.st_mtim};
    return ignore_refusal(utimensat(AT_FDCWD, fd_path(pin, link), times, 0));
}

/* A change of owner clears the set-ID bits and capabilities, so it comes first. */
int attributes_restore(int pin, const struct undo_node *node)
{
    const struct stat *before = &node->before;
    char link[FD_PATH_SIZE];
    struct stat now;
    if (fstat(pin, &now) < 0)
        return last_error();
    mode_t mode = before->st_mode & ALLPERMS;
    if (now.st_uid != before->st_uid && fchownat(pin, "", before->st_uid, -1, AT_EMPTY_PATH) < 0)
        mode &= ~(mode_t)S_ISUID;
    if (now.st_gid != before->st_gid && fchownat(pin, "", -1, before->st_gid, AT_EMPTY_PATH) < 0)
        mode &= ~(mode_t)S_ISGID;

    bool has_mode = !S_ISLNK(before->st_mode);
    fd_path(pin, link);
    if (has_mode && (~now.st_mode & (S_IRUSR | S_IWUSR)))
        (void)chmod(link, (now.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    int error = 0;
    if (node->marks & NODE_DESCRIBED) {
        restore_inode_flags(pin, node);
        error = restore_xattrs(pin, node);
    }
    if (has_mode && error == 0)
        error = ignore_refusal(chmod(link, mode));
    return error ?: attributes_restore_times(pin, node);
}
