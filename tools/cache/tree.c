#include "tools/cache/tree.h"

#include "policy/base/text.h"
#include "supervisor/fs/entry.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int64_t cache_tree_size(const char *path)
{
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk)
        return 0;
    int64_t bytes = 0;
    for (const FTSENT *item; (item = fts_read(walk));) {
        if (item->fts_info == FTS_D || item->fts_info == FTS_F || item->fts_info == FTS_SL)
            bytes += item->fts_statp->st_blocks * S_BLKSIZE;
    }
    fts_close(walk);
    return bytes;
}

/* Makes a folder changeable and opens it, never through a symlink or into another mount. */
static int open_folder(int parent, const char *name)
{
    char link[FD_PATH_SIZE];
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, 0,
                           RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    AUTO_FD int pin = (int)syscall(SYS_openat2, parent, name, &how, sizeof(how));
    if (pin < 0 || chmod(fd_path(pin, link), S_IRWXU) < 0)
        return last_error();
    return errno_of(open(link, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* -ENOTEMPTY for a folder that has entries. */
static int remove_entry(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 ||
        (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0) || errno == ENOENT)
        return 0;
    return last_error();
}

static const char *next_name(DIR *listing)
{
    for (const struct dirent *item; (item = readdir(listing));) {
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            return item->d_name;
    }
    return NULL;
}

static int move_to_top(int folder, const char *name, int top, uint64_t *moves)
{
    AUTO_FD int moved = open_folder(folder, name); /* to move, it must be writable */
    int error = moved < 0 ? moved : -ENOTEMPTY;
    while (error == -ENOTEMPTY || error == -EEXIST || error == -ENOTDIR) {
        AUTO_FREE char *number = text_format("%llu", (unsigned long long)++*moves);
        struct stat status;
        if (fstatat(top, number, &status, AT_SYMLINK_NOFOLLOW) < 0)
            error = errno_of(renameat(folder, name, top, number));
    }
    return error;
}

/* Empties a folder of `top`. Its full folders move up to `top`, so that no step leads to "..". */
static int flatten(int top, const char *name, uint64_t *moves)
{
    int fd = open_folder(top, name);
    if (fd < 0)
        return fd;
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    int error = 0;
    for (const char *entry; !error && (entry = next_name(listing));) {
        if ((error = remove_entry(fd, entry)) == -ENOTEMPTY)
            error = move_to_top(fd, entry, top, moves);
    }
    return error;
}

int cache_tree_remove(int parent, const char *name)
{
    uint64_t moves = 0;
    int error;
    while ((error = remove_entry(parent, name)) == -ENOTEMPTY) {
        int top = open_folder(parent, name);
        if (top < 0)
            return top;
        AUTO_DIR DIR *listing = must(fdopendir(top));
        const char *entry = next_name(listing);
        if (!entry)
            break;
        for (error = 0; !error && entry; entry = next_name(listing)) {
            if ((error = remove_entry(top, entry)) == -ENOTEMPTY)
                error = flatten(top, entry, &moves);
        }
        if (error < 0)
            break;
    }
    return error;
}
