/* Limits, priorities and scheduling, which the run may change for its own processes alone. */
#include "arch/abi.h"
#include "policy/base/scope.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/target.h"

#include <linux/ioprio.h>
#include <sys/resource.h>

/* What the first argument of setpriority and ioprio_set selects, in their common order. */
enum selection {
    ONE_PROCESS,
    PROCESS_GROUP,
    ALL_OF_A_USER,
};

static long adjust_one(struct call *call, pid_t target)
{
    int error = target <= 0 ? 0 : target_check(call, target);
    return error < 0 ? error : CALL_CONTINUE;
}

long process_adjust(struct call *call)
{
    return adjust_one(call, (pid_t)call->args[0]);
}

static long adjust_selection(struct call *call, unsigned selection,
                             int (*act)(struct call *call, pid_t pid))
{
    pid_t who = (pid_t)call->args[1];
    switch (selection) {
    case ONE_PROCESS:
        return adjust_one(call, who);
    case PROCESS_GROUP:
        who = who ? who : getpgid(call->tid);
        return who <= 0 ? -ESRCH : target_each(call, who, act);
    case ALL_OF_A_USER:
        if (who != 0 && (uid_t)who != getuid())
            return -EPERM;
        return target_each(call, TARGET_EVERY_GROUP, act);
    default:
        return -EINVAL;
    }
}

static int set_priority(struct call *call, pid_t pid)
{
    return errno_of(setpriority(PRIO_PROCESS, (id_t)pid, (int)call->args[2]));
}

long process_setpriority(struct call *call)
{
    return adjust_selection(call, (unsigned)call->args[0] - PRIO_PROCESS, set_priority);
}

static int set_io_priority(struct call *call, pid_t pid)
{
    return errno_of(syscall(__NR_ioprio_set, IOPRIO_WHO_PROCESS, pid, (int)call->args[2]));
}

long process_ioprio_set(struct call *call)
{
    return adjust_selection(call, (unsigned)call->args[0] - IOPRIO_WHO_PROCESS, set_io_priority);
}

long process_note_shared_fds(struct call *call)
{
    call->command->fds_are_shared = true;
    return CALL_CONTINUE;
}
