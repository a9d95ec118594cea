/* The four calls that set a file's times. */
#include "supervisor/fs/attrib.h"
#include "supervisor/fs/handlers.h"

#include <sys/time.h>
#include <utime.h>

enum {
    MICROSECONDS = 1000000,
    NANOSECONDS_EACH = 1000,
};

static int act(const struct change *change)
{
    return errno_of(utimensat(change->entry->object, "", change->context, AT_EMPTY_PATH));
}

/* `times` is NULL for the present time, which anyone who can write the file may set. */
static long set_times(struct call *call, struct attrib_target target, struct timespec *times)
{
    if (!target.address && target.fd != AT_FDCWD) {
        if (target.at_flags)
            return -EINVAL;
        target.is_by_fd = true;
    }
    struct change change = {OP_ATTRIB, .sets_times = true, .act = act, .context = times,
                            .inevitable = times ? attrib_needs_owner : NULL};
    return attrib_apply(call, target, change);
}

long fs_utimensat(struct call *call)
{
    struct attrib_target target = attrib_at(call->args[0], call->args[1], call->args[3]);
    if (!call->args[2])
        return set_times(call, target, NULL);
    struct timespec times[2];
    int error = call_read(call, call->args[2], times, sizeof(times));
    if (error < 0 || (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT))
        return error;
    return set_times(call, target, times);
}

static long set_microseconds(struct call *call, struct attrib_target target, uint64_t address)
{
    if (!address)
        return set_times(call, target, NULL);
    struct timeval given[2];
    struct timespec times[2];
    int error = call_read(call, address, given, sizeof(given));
    if (error < 0)
        return error;
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (given[i].tv_usec < 0 || given[i].tv_usec >= MICROSECONDS)
            return -EINVAL;
        times[i] = (struct timespec){given[i].tv_sec, given[i].tv_usec * NANOSECONDS_EACH};
    }
    return set_times(call, target, times);
}

long fs_utimes(struct call *call)
{
    return set_microseconds(call, attrib_by_path(call->args[0], 0), call->args[1]);
}

long fs_futimesat(struct call *call)
{
    return set_microseconds(call, attrib_at(call->args[0], call->args[1], 0), call->args[2]);
}

long fs_utime(struct call *call)
{
    struct attrib_target target = attrib_by_path(call->args[0], 0);
    if (!call->args[1])
        return set_times(call, target, NULL);
    struct utimbuf given;
    int error = call_read(call, call->args[1], &given, sizeof(given));
    if (error < 0)
        return error;
    return set_times(call, target, (struct timespec[]){{given.actime}, {given.modtime}});
}
