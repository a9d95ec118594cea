
#include "supervisor/core/command.h"

#include <fcntl.h>

static pthread_mutex_t inherited_lock = PTHREAD_MUTEX_INITIALIZER;

static void add(struct inherited *inherited, const void *job, int fd)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH) || fstat(fd, &status) < 0 || S_ISDIR(status.st_mode))
        return;
    int mode = flags & O_ACCMODE;
    bool is_terminal = S_ISCHR(status.st_mode) && isatty(fd);
    LOCKED(&inherited_lock);
    inherited->fds =
        must(reallocarray(inherited->fds, inherited->count + 1, sizeof(*inherited->fds)));
    inherited->fds[inherited->count++] = (struct inherited_fd){
        .fd = fd,
        .job = job,
        .file = identity_of(&status),
        .can_read = is_terminal || mode == O_RDONLY || mode == O_RDWR,
        .can_write = is_terminal || mode == O_WRONLY || mode == O_RDWR,
        .is_terminal = is_terminal,
    };
}

void command_list_inherited(struct command *command)
{
    const struct command_options *options = command->options;
    struct inherited *inherited = &command->inherited;
    *inherited = (struct inherited){0};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        add(inherited, NULL, fd);
    inherited_add(inherited, NULL, options->kept_fds, options->kept_fd_count);
}

void inherited_add(struct inherited *inherited, const void *job, const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(inherited, job, fds[i]);
}

void inherited_remove(struct inherited *inherited, const void *job)
{
    LOCKED(&inherited_lock);
    for (size_t i = inherited->count; i-- > 0;)
        if (inherited->fds[i].job == job)
            inherited->fds[i] = inherited->fds[--inherited->count];
}

bool inherited_allows(const struct inherited *inherited, const struct stat *file,
                      bool through_procfs, enum access access)
{
    LOCKED(&inherited_lock);
    for (size_t i = 0; i < inherited->count; i++) {
        const struct inherited_fd *item = &inherited->fds[i];
        if (identity_is(item->file, file) && (item->is_terminal || through_procfs) &&
            (access == ACCESS_READ ? item->can_read : item->can_write))
            return true;
    }
    return false;
}
