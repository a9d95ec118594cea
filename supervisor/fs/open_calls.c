/* The calls that open a file: each checks its arguments, and goes on to open_for_caller. */
#include "supervisor/fs/files.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/open.h"

#include <linux/openat2.h>

enum {
    KNOWN_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK |
                  O_SYNC | O_ASYNC | O_DIRECT | ARCH_O_LARGEFILE | O_NOFOLLOW | O_NOATIME |
                  O_CLOEXEC | O_PATH | O_TMPFILE,
    KNOWN_RESOLVE_FLAGS = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS |
                          RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_CACHED,
};

static bool are_valid(int flags)
{
    if ((flags & O_CREAT) && (flags & O_DIRECTORY))
        return false;
    return !(flags & ARCH_O_TMPFILE_BIT) || ((flags & O_DIRECTORY) && (flags & O_ACCMODE));
}

static bool is_for_landlock(const struct session *session, uint64_t flags)
{
    return !session->supervised_reads && !(flags & (O_ACCMODE | O_TRUNC | OPEN_CREATING));
}

/* An open with O_PATH never gets here, because the filter lets it pass. */
static long open_at(struct call *call, int dirfd, uint64_t address, int flags, mode_t mode)
{
    struct open_request request = {flags & KNOWN_FLAGS,
                                   flags & OPEN_CREATING ? mode & ALLPERMS : 0};
    request.landlock_judges = is_for_landlock(call->session, (unsigned)flags);
    if (!are_valid(flags))
        return -EINVAL;
    AUTO_PATH_ARG struct path_arg path;
    path_arg_fetch(call, &path, dirfd, address, 0);
    return open_for_caller(call, &path, &request);
}

long fs_open(struct call *call)
{
    return open_at(call, AT_FDCWD, call->args[0], (int)call->args[1], (mode_t)call->args[2]);
}

long fs_openat(struct call *call)
{
    return open_at(call, (int)call->args[0], call->args[1], (int)call->args[2],
                   (mode_t)call->args[3]);
}

long fs_creat(struct call *call)
{
    return open_at(call, AT_FDCWD, call->args[0], O_CREAT | O_WRONLY | O_TRUNC,
                   (mode_t)call->args[1]);
}

/* Has the kernel check the arguments: with an empty path, valid ones give ENOENT. */
static int check_how(const struct open_how *how)
{
    if ((how->flags & ~(uint64_t)KNOWN_FLAGS) || (how->resolve & ~(uint64_t)KNOWN_RESOLVE_FLAGS))
        return -EINVAL;
    int error = errno_of(syscall(__NR_openat2, -1, "", how, sizeof(*how)));
    if (error != -ENOENT)
        return error < 0 ? error : -EINVAL;
    return (how->flags & O_PATH) || are_valid((int)how->flags) ? 0 : -EINVAL;
}

long fs_openat2(struct call *call)
{
    struct open_how how;
    int error = call_read_struct(call, call->args[2], call->args[3], &how, sizeof(how));
    if (error < 0 || (error = check_how(&how)) < 0)
        return error;

    /* Safe even if the caller rewrites `how`: Landlock refuses changes, denied reads and ioctls. */
    const struct session *session = call->session;
    bool landlock_judges =
        is_for_landlock(session, how.flags) && session->host->landlock_abi >= ARCH_LANDLOCK_IOCTL;
    if (landlock_judges && (!session->reports_reads || (how.flags & O_PATH)))
        return CALL_CONTINUE;
    /* An O_PATH descriptor cannot be handed over. Programs then fall back to openat. */
    if (how.flags & O_PATH)
        return -ENOSYS;

    AUTO_PATH_ARG struct path_arg path;
    path_arg_fetch(call, &path, (int)call->args[0], call->args[1], 0);
    if (how.resolve & RESOLVE_IN_ROOT)
        path_arg_pin_base(call, &path, (int)call->args[0]);
    return open_for_caller(call, &path,
                           &(struct open_request){(int)how.flags, (mode_t)how.mode, how.resolve,
                                                  landlock_judges, true});
}

/* TIOCGPTPEER opens a pty's far end, which the command's Landlock domain would refuse. */
long fs_open_pty_peer(struct call *call)
{
    long number = call_fd_detail(call, (int)call->args[0], "tty-index");
    if (number < 0)
        return number == -ENOENT ? -ENOTTY : number;
    AUTO_FREE char *name = terminals_pty_path(number);
    AUTO_PATH_ARG struct path_arg path;
    path_arg_set(call, &path, name);
    int flags = (int)call->args[2] & (O_ACCMODE | O_NONBLOCK | O_CLOEXEC);
    return open_for_caller(call, &path, &(struct open_request){flags, .flags_are_in_memory = true});
}

long fs_note_lease(struct call *call)
{
    call->session->files->leases_in_use = true;
    return CALL_CONTINUE;
}
