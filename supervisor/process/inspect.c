/*
 * Calls that take control of another process. Landlock keeps them inside the run. But a named
 * session's leaders share the commands' domain, and their word is how a command ended.
 */
#include "policy/base/scope.h"
#include "supervisor/core/tree.h"
#include "supervisor/process/handlers.h"

static long control(const struct call *call, pid_t target)
{
    int allowed =
        call->session->starter && target > 0 ? tree_may_control(call->session, target) : 1;
    return allowed > 0 ? CALL_CONTINUE : allowed ?: -EPERM;
}

long process_attach(struct call *call)
{
    return control(call, (pid_t)call->args[1]);
}

long process_write_memory(struct call *call)
{
    return control(call, (pid_t)call->args[0]);
}

long process_take_fd(struct call *call)
{
    if (!call->session->starter)
        return CALL_CONTINUE;
    /* Another thread could replace the pidfd after the check. */
    if (!call_owns_its_fds(call))
        return -EPERM;
    long pid = call_fd_detail(call, (int)call->args[0], "Pid");
    if (pid <= 0)
        return pid == -ENOENT || pid == -EBADF ? -EBADF : -ESRCH;
    return control(call, (pid_t)pid);
}
