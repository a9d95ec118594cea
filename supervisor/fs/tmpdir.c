#include "supervisor/fs/tmpdir.h"

#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/fs/entry.h"

#include <fcntl.h>
#include <linux/openat2.h>

int tmpdir_make(char **path)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || !*parents[i])
            continue;
        AUTO_FREE char *parent = realpath(parents[i], NULL);
        AUTO_FREE char *made =
            parent ? text_format("%s/stile.XXXXXX", parent[1] ? parent : "") : NULL;
        if (made && mkdtemp(made)) {
            *path = TAKE(made);
            return 0;
        }
        error = last_error();
    }
    complain("cannot make a temporary folder in $TMPDIR, /tmp, /var/tmp or /dev/shm: %s",
             strerror(-error));
    return error;
}

/* Opens a folder for emptying, never through a symlink or into another mount. */
static int open_folder(int parent, const char *name, uint64_t resolve)
{
    char link[FD_PATH_SIZE];
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS | resolve};
    AUTO_FD int pin = (int)syscall(__NR_openat2, parent, name, &how, sizeof(how));
    if (pin < 0 || chmod(fd_path(pin, link), S_IRWXU) < 0)
        return last_error();
    return errno_of(open(link, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* Deletes entries until it meets a folder that is not empty, and opens that. -ENOENT if none. */
static int clear_until_folder(DIR *listing)
{
    int fd = dirfd(listing);
    for (const struct dirent *item; (item = readdir(listing));) {
        if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
            continue;
        if (unlinkat(fd, item->d_name, 0) == 0 ||
            (errno == EISDIR && unlinkat(fd, item->d_name, AT_REMOVEDIR) == 0) || errno == ENOENT)
            continue;
        return errno == ENOTEMPTY ? open_folder(fd, item->d_name, RESOLVE_NO_XDEV) : last_error();
    }
    return -ENOENT;
}

/* Holds one descriptor whatever the depth. An emptied folder is removed on the way back up. */
static int empty_tree(const char *path)
{
    int fd = open_folder(AT_FDCWD, path, 0);
    for (size_t depth = 0; fd >= 0;) {
        AUTO_DIR DIR *listing = must(fdopendir(fd));
        int below = clear_until_folder(listing);
        if (below != -ENOENT) {
            fd = below;
            depth++;
        } else if (depth-- == 0) {
            return 0;
        } else {
            fd = errno_of(openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        }
    }
    return fd;
}

void tmpdir_remove(const char *path)
{
    int error = errno_of(rmdir(path));
    if (error == -ENOTEMPTY && (error = empty_tree(path)) == 0)
        error = errno_of(rmdir(path));
    if (error == -ENOTDIR)
        error = errno_of(unlink(path));
    if (error < 0 && error != -ENOENT)
        complain("cannot remove the temporary folder %s: %s", path, strerror(-error));
}
