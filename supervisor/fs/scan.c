#include "supervisor/fs/scan.h"

#include "policy/base/buffer.h"

#include <fcntl.h>
#include <sys/stat.h>

struct scan {
    scan_visitor *visit;
    void *context;
    struct buffer relative;
};

/* NOLINTNEXTLINE(misc-no-recursion) */
static int scan_folder(struct scan *scan, int parent, const char *name, int depth)
{
    if (depth > SCAN_MAX_DEPTH)
        return -ELOOP;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    size_t length = scan->relative.length;
    for (;;) {
        errno = 0;
        const struct dirent *found = readdir(listing);
        if (!found)
            return -errno;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
            continue;
        buffer_truncate(&scan->relative, length);
        buffer_format(&scan->relative, "/%s", found->d_name);
        struct scan_item item = {fd, found->d_name, scan->relative.data, found->d_type};
        struct stat status;
        if (item.type == DT_UNKNOWN) {
            int error = errno_of(fstatat(fd, item.name, &status, AT_SYMLINK_NOFOLLOW));
            if (error == -ENOENT) /* a regular file can be deleted beside the scan */
                continue;
            if (error < 0)
                return error;
            item.type = IFTODT(status.st_mode);
        }
        int result = scan->visit(&item, scan->context);
        if (result == 0 && item.type == DT_DIR)
            result = scan_folder(scan, fd, item.name, depth + 1);
        if (result < 0)
            return result;
    }
}

int scan_tree(int parent, const char *name, scan_visitor *visit, void *context)
{
    struct scan scan = {visit, context};
    int error = scan_folder(&scan, parent, name, 0);
    buffer_free(&scan.relative);
    return error;
}
