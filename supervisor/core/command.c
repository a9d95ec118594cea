
#include "supervisor/core/command.h"

#include <fcntl.h>

static void add(struct inherited *inherited, int fd)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH) || fstat(fd, &status) < 0 || S_ISDIR(status.st_mode))
        return;
    int mode = flags & O_ACCMODE;
    bool is_terminal = S_ISCHR(status.st_mode) && isatty(fd);
    inherited->fds[inherited->count++] = (struct inherited_fd){
        .fd = fd,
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
    size_t most = STDERR_FILENO + 1 + options->kept_fd_count;
    *inherited = (struct inherited){.fds = must(calloc(most, sizeof(*inherited->fds)))};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        add(inherited, fd);
    for (size_t i = 0; i < options->kept_fd_count; i++)
        add(inherited, options->kept_fds[i]);
}

bool inherited_allows(const struct inherited *inherited, const struct stat *file,
                      bool through_procfs, enum access access)
{
    for (size_t i = 0; i < inherited->count; i++) {
        const struct inherited_fd *item = &inherited->fds[i];
        if (identity_is(item->file, file) && (item->is_terminal || through_procfs) &&
            (access == ACCESS_READ ? item->can_read : item->can_write))
            return true;
    }
    return false;
}
