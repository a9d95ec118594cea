#include "tools/box/files.h"

#include "policy/base/text.h"
#include "tools/box/frame.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Beside the box's folder, where no job can write. */
#define INCOMING "../incoming"

static int open_beneath(int folder, const char *path, unsigned flags)
{
    struct open_how how = {flags | O_CLOEXEC, 0,
                           RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    return errno_of(syscall(SYS_openat2, folder, path, &how, sizeof(how)));
}

/* Opens the folder that holds `*path`, making it if need be, and moves on to the last name. */
static int make_parents(int folder, const char **path)
{
    if (**path == '/')
        return -EXDEV;
    AUTO_FD int parent = open_beneath(folder, ".", O_PATH);
    for (const char *slash; parent >= 0 && (slash = strchr(*path, '/')); *path = slash + 1) {
        AUTO_FREE char *name = must(strndup(*path, (size_t)(slash - *path)));
        if (!*name)
            continue;
        if (mkdirat(parent, name, ACCESSPERMS) < 0 && errno != EEXIST)
            return last_error();
        AUTO_FD int above = parent;
        parent = open_beneath(above, name, O_PATH | O_DIRECTORY);
    }
    return take_fd(&parent);
}

static int put_in_place(int folder, const char *path)
{
    AUTO_FD int parent = make_parents(folder, &path);
    if (parent < 0)
        return parent;
    return *path ? errno_of(renameat(folder, INCOMING, parent, path)) : 0;
}

int box_write(int folder, const char *path, mode_t mode)
{
    AUTO_FD int file = errno_of(
        openat(folder, INCOMING, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    int error = frame_receive_data(file);
    if (error == 0)
        error = errno_of(fchmod(file, mode)) ?: put_in_place(folder, path);
    (void)unlinkat(folder, INCOMING, 0);
    return error;
}

int box_read(int folder, const char *path, int64_t limit)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    AUTO_FD int file = open_beneath(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (file < 0)
        return file == -ENXIO ? -EINVAL : file; /* a socket */
    if (fstat(file, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    if (status.st_size > limit)
        return -EFBIG;
    char chunk[FRAME_CHUNK_BYTES];
    int count;
    while ((count = errno_of(read(file, chunk, sizeof(chunk)))) > 0) {
        if (frame_send(FRAME_DATA, chunk, (size_t)count) < 0)
            return -EPIPE;
    }
    return count;
}

int box_list(int folder, const char *path, int64_t limit)
{
    int fd = open_beneath(folder, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    for (const struct dirent *item; errno = 0, (item = readdir(listing));) {
        struct stat status;
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        if (fstatat(fd, item->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return last_error();
        if (limit-- == 0)
            return -EFBIG;
        AUTO_FREE char *name = text_format(S_ISDIR(status.st_mode) ? "%s/" : "%s", item->d_name);
        if (frame_send(FRAME_DATA, name, strlen(name)) < 0)
            return -EPIPE;
    }
    return -errno;
}
