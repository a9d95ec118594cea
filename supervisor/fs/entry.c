#include "supervisor/fs/entry.h"

#include "policy/base/text.h"
#include "supervisor/core/deferred_close.h"

#include <fcntl.h>
#include <stdio.h>

void entry_release(struct entry *entry)
{
    if (!entry->borrows_parent)
        close_later(&entry->parent);
    if (!entry->borrows_object)
        close_later(&entry->object);
    free(entry->path);
    *entry = ENTRY_NONE;
}

bool entry_is_dots(const struct entry *entry)
{
    return entry->parent < 0 && entry->name[0];
}

bool entry_is_anonymous(const struct entry *entry)
{
    return entry->path[0] != '/' || (entry->is_unlinked && entry->status.st_nlink == 0 &&
                                     text_starts_with(entry->path, "/memfd:"));
}

int entry_pin(struct entry *entry)
{
    if (entry->object < 0)
        entry->object = openat(entry->parent, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return errno_of(entry->object);
}

const char *fd_path(int fd, char path[static FD_PATH_SIZE])
{
    (void)snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%u", (unsigned)fd);
    return path;
}

int fd_pin(int fd)
{
    char link[FD_PATH_SIZE];
    return errno_of(open(fd_path(fd, link), O_PATH | O_CLOEXEC));
}

bool fd_same_mount(int one, int other)
{
    struct statx a;
    struct statx b;
    return statx(one, "", AT_EMPTY_PATH, STATX_MNT_ID, &a) == 0 &&
           statx(other, "", AT_EMPTY_PATH, STATX_MNT_ID, &b) == 0 && a.stx_mnt_id == b.stx_mnt_id;
}

int64_t fd_birth(int fd, const char *name)
{
    struct statx status;
    if (statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return 0;
    return (int64_t)((uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec);
}
