#include "supervisor/undo/contents.h"

#include "supervisor/fs/entry.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/sysmacros.h>

enum {
    CHUNK = 16 << 10,
};

static struct timespec time_of(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

int contents_status(int folder, const char *name, struct stat *status)
{
    struct statx found;
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_FORCE_SYNC;
    if (statx(folder, name, flags, STATX_BASIC_STATS, &found) < 0)
        return last_error();
    *status = (struct stat){
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_mode = found.stx_mode,
        .st_nlink = found.stx_nlink,
        .st_uid = found.stx_uid,
        .st_gid = found.stx_gid,
        .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
        .st_size = (off_t)found.stx_size,
        .st_blocks = (blkcnt_t)found.stx_blocks,
        .st_atim = time_of(found.stx_atime),
        .st_mtim = time_of(found.stx_mtime),
        .st_ctim = time_of(found.stx_ctime),
    };
    return 0;
}

int contents_open(int pin, int flags)
{
    char link[FD_PATH_SIZE];
    flags |= O_NONBLOCK | O_CLOEXEC;
    int fd = errno_of(open(fd_path(pin, link), flags | O_NOATIME));
    return fd == -EPERM ? errno_of(open(link, flags)) : fd;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return last_error();
    while (start < end) {
        ssize_t count = sendfile(to, from, &start, (size_t)(end - start));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return last_error();
    }
    return 0;
}

int contents_copy(int from, int to)
{
    if (ioctl(to, FICLONE, from) == 0)
        return 0;
    struct stat status;
    if (fstat(from, &status) < 0)
        return last_error();
    for (off_t end = 0; end < status.st_size;) {
        off_t start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        if (start < 0) /* this file system cannot tell holes */
            start = end;
        end = lseek(from, start, SEEK_HOLE);
        if (end <= start || end > status.st_size)
            end = status.st_size;
        int error = copy_range(from, to, start, end);
        if (error < 0)
            return error;
    }
    return errno_of(ftruncate(to, status.st_size));
}

/* Where data next begins, or `size` if it does not. */
static off_t next_data(int fd, off_t offset, off_t size)
{
    off_t start = lseek(fd, offset, SEEK_DATA);
    if (start < 0)
        return errno == ENXIO ? size : offset;
    return start;
}

bool contents_are_equal(int one, int other)
{
    struct stat a;
    struct stat b;
    if (fstat(one, &a) < 0 || fstat(other, &b) < 0 || a.st_size != b.st_size)
        return false;
    for (off_t offset = 0; offset < a.st_size; offset += CHUNK) {
        off_t first = next_data(one, offset, a.st_size);
        off_t second = next_data(other, offset, a.st_size);
        offset = first < second ? first : second;
        char left[CHUNK];
        char right[CHUNK];
        ssize_t count = pread(one, left, CHUNK, offset);
        if (count < 0 || pread(other, right, CHUNK, offset) != count ||
            memcmp(left, right, (size_t)count) != 0)
            return false;
    }
    return true;
}

/* Chunks of zeros are left out, so it does not matter which of them are holes. */
int contents_digest(int fd, uint64_t *digest)
{
    static const char zeros[CHUNK];
    struct stat status;
    if (fstat(fd, &status) < 0)
        return last_error();
    uint64_t hash = (uint64_t)status.st_size;
    for (off_t offset = 0; offset < status.st_size; offset += CHUNK) {
        char bytes[CHUNK];
        offset = next_data(fd, offset, status.st_size) / CHUNK * CHUNK;
        size_t size = status.st_size - offset < CHUNK ? (size_t)(status.st_size - offset) : CHUNK;
        ssize_t count = TEMP_FAILURE_RETRY(pread(fd, bytes, size, offset));
        if (count != (ssize_t)size)
            return count < 0 ? last_error() : -EIO;
        if (memcmp(bytes, zeros, size) != 0)
            hash = record_hash(hash + (uint64_t)offset, bytes, size);
    }
    *digest = hash ?: 1;
    return 0;
}

int contents_read_link(int pin, struct buffer *text)
{
    char bytes[PATH_MAX];
    ssize_t length = readlinkat(pin, "", bytes, sizeof(bytes));
    if (length < 0)
        return last_error();
    buffer_append(text, bytes, (size_t)length);
    return 0;
}
