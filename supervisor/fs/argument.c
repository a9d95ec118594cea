#include "supervisor/fs/argument.h"

#include "supervisor/core/deferred_close.h"
#include "supervisor/fs/entry.h"

#include <stdio.h>

void path_arg_release(struct path_arg *arg)
{
    close_later(&arg->base);
}

void path_arg_pin_base(struct call *call, struct path_arg *arg, int dirfd)
{
    if (arg->error == 0 && arg->base < 0) {
        arg->dirfd = dirfd;
        arg->base = call_borrow_fd(call, dirfd);
        if (arg->base < 0)
            arg->base = call_pin_fd(call, dirfd);
        arg->error = arg->base < 0 ? arg->base : 0;
    }
}

void path_arg_give_back(const struct path_arg *arg)
{
    AUTO_FD int pin = arg->base >= 0 && arg->dirfd >= 0 ? fd_pin(arg->base) : -1;
    if (pin >= 0)
        (void)dup3(pin, arg->base, O_CLOEXEC);
}

static void finish(struct call *call, struct path_arg *arg, int length, int dirfd, int at_flags)
{
    arg->base = -1;
    arg->error = length < 0 ? length : 0;
    if (length == 0 && !(at_flags & AT_EMPTY_PATH))
        arg->error = -ENOENT;
    if (arg->error == 0 && arg->text[0] != '/')
        path_arg_pin_base(call, arg, dirfd);
}

void path_arg_fetch(struct call *call, struct path_arg *arg, int dirfd, uint64_t address,
                    int at_flags)
{
    finish(call, arg, call_read_string(call, address, arg->text, sizeof(arg->text)), dirfd,
           at_flags);
}

void path_arg_set(struct call *call, struct path_arg *arg, const char *text)
{
    int length = snprintf(arg->text, sizeof(arg->text), "%s", text);
    finish(call, arg, length < PATH_MAX ? length : -ENAMETOOLONG, AT_FDCWD, 0);
}

/* Whether `fd` has O_PATH. If its link in procfs has a read or write bit, it does not. */
static bool is_path_only(struct call *call, int fd)
{
    char name[64];
    struct stat link;
    (void)snprintf(name, sizeof(name), "%d/fd/%d", call->tid, fd);
    if (fstatat(call->session->host->proc_fd, name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
        (link.st_mode & (S_IRUSR | S_IWUSR)))
        return false;
    long flags = call_fd_detail(call, fd, "flags");
    return flags < 0 || (flags & O_PATH);
}

void path_arg_fetch_fd(struct call *call, struct path_arg *arg, int fd, bool takes_cwd)
{
    arg->text[0] = '\0';
    arg->dirfd = fd;
    arg->base = call_borrow_fd(call, fd);
    if (arg->base >= 0) { /* a duplicate has the caller's flags, so procfs need not be asked */
        arg->error = fcntl(arg->base, F_GETFL) & O_PATH ? -EBADF : 0;
        return;
    }
    bool is_valid = fd < 0 ? takes_cwd && fd == AT_FDCWD : !is_path_only(call, fd);
    finish(call, arg, is_valid ? 0 : -EBADF, fd, AT_EMPTY_PATH);
}
