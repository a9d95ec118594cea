#include "supervisor/fs/masked.h"

#include <fcntl.h>
#include <sys/mman.h>

struct masked_file {
    struct masked_file *next;
    char *path;
    struct identity identity;
    int real; /* kept open, so that no other file gets its inode number */
    int copy;
};

static int make_copy(const struct buffer *shown, const struct stat *status)
{
    AUTO_FD int copy = memfd_create("masked", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int error = copy < 0 ? last_error() : buffer_write_fd(shown, copy);
    if (error < 0)
        return error;
    /* Programs look at a credential file's mode, and refuse one that others can read. */
    if (fchmod(copy, (status->st_mode & 0666) | S_IRUSR) < 0 ||
        futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim}) < 0 ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return last_error();
    return take_fd(&copy);
}

int masked_add(struct masked_file **list, const char *path, int file, const struct buffer *shown)
{
    AUTO_FD int real = file;
    struct stat status;
    if (fstat(real, &status) < 0)
        return last_error();
    int copy = make_copy(shown, &status);
    if (copy < 0)
        return copy;
    struct masked_file *added = NEW(struct masked_file);
    *added =
        (struct masked_file){*list, copy_string(path), identity_of(&status), take_fd(&real), copy};
    *list = added;
    return 0;
}

void masked_free(struct masked_file *list)
{
    while (list) {
        AUTO_FREE struct masked_file *file = list;
        list = file->next;
        close(file->real);
        close(file->copy);
        free(file->path);
    }
}

const struct masked_file *masked_find(const struct masked_file *list, const struct entry *entry)
{
    if (!list || !entry->exists || !S_ISREG(entry->status.st_mode))
        return NULL;
    while (list && !identity_is(list->identity, &entry->status) &&
           strcmp(list->path, entry->path) != 0)
        list = list->next;
    return list;
}

static int open_copy(int copy, int flags)
{
    char link[FD_PATH_SIZE];
    return errno_of(open(fd_path(copy, link), O_RDONLY | O_CLOEXEC | (flags & O_NONBLOCK)));
}

int masked_open(const struct masked_file *file, int flags)
{
    return open_copy(file->copy, flags);
}

int masked_open_blank(const struct stat *real, int flags)
{
    AUTO_FD int copy = make_copy(&(struct buffer){0}, real);
    return copy < 0 ? copy : open_copy(copy, flags);
}
