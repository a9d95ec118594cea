/* truncate. ftruncate is not trapped: its descriptor was judged when it was opened for writing. */
#include "supervisor/fs/attrib.h"
#include "supervisor/fs/handlers.h"

#include <signal.h>
#include <sys/resource.h>

static int check_type(const struct change *change)
{
    mode_t type = change->entry->status.st_mode;
    if (S_ISDIR(type))
        return -EISDIR;
    return S_ISREG(type) ? 0 : -EINVAL;
}

/* Applies the caller's RLIMIT_FSIZE, since the kernel would apply only the supervisor's. */
static int act(const struct change *change)
{
    struct call *call = change->call;
    off_t length = (off_t)call->args[1];
    struct rlimit limit;
    if (check_type(change) == 0 && length > change->entry->status.st_size &&
        prlimit(call->tid, RLIMIT_FSIZE, NULL, &limit) == 0 && (rlim_t)length > limit.rlim_cur) {
        call_raise(call, SIGXFSZ);
        return -EFBIG;
    }
    char link[FD_PATH_SIZE];
    return errno_of(truncate(fd_path(change->entry->object, link), length));
}

long fs_truncate(struct call *call)
{
    if ((off_t)call->args[1] < 0)
        return -EINVAL;
    struct change change = {OP_WRITE, .act = act, .inevitable = check_type};
    return attrib_apply(call, attrib_by_path(call->args[0], 0), change);
}
