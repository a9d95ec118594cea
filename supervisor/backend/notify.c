/* The seccomp user notification backend. A call is handled on the thread that received it. */
#include "arch/abi.h"
#include "supervisor/backend/dispatch.h"
#include "supervisor/backend/receivers.h"
#include "supervisor/core/status.h"

#include <fcntl.h>
#include <poll.h>

static int confirm(struct call *call)
{
    int result =
        TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id));
    return result < 0 ? -ESRCH : 0;
}

static int install_fd(struct call *call, int fd, int at, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {
        .id = call->id,
        .flags = at < 0 ? 0 : SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (uint32_t)fd,
        .newfd = at < 0 ? 0 : (uint32_t)at,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return errno_of(
        TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request)));
}

/*
 * A signal pending for the process may be meant for another thread, and CALL_INTERRUPTED would then
 * reach the program as errno 512. State D in procfs marks the thread that the kernel chose: it was
 * woken, found that its call had been received, and went back to sleep killably.
 */
static bool has_signal(struct call *call)
{
    struct process_status status;
    return status_read(call->session->host->proc_fd, call->tid, &status) == 0 &&
           status.state == 'D' && (status.pending & ~status.blocked);
}

static void answer(struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->id};
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int32_t)result;
    else
        response.val = result;
    /* This fails only if the caller has been killed. */
    (void)TEMP_FAILURE_RETRY(ioctl(call->command->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static void note_block(struct call *call, bool blocks)
{
    receivers_note_block(call->channel, blocks);
}

static const struct backend notify_backend = {confirm, install_fd, has_signal, answer, note_block};

/* False once no process is left to make a call. */
static bool receive(const struct command *command, struct seccomp_notif *request)
{
    for (;;) {
        *request = (struct seccomp_notif){0};
        if (ioctl(command->listener, SECCOMP_IOCTL_NOTIF_RECV, request) == 0)
            return true;
        if (errno != ENOENT && errno != EINTR) {
            session_fail(command->session, "cannot receive calls: %s", strerror(errno));
            return false;
        }
        struct pollfd listener = {.fd = command->listener};
        if (poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP))
            return false;
    }
}

static void *work(void *receivers)
{
    struct command *command = ((struct receivers *)receivers)->command;
    for (struct seccomp_notif request; receive(command, &request);) {
        struct call call = {
            .session = command->session,
            .command = command,
            .tid = (pid_t)request.pid,
            .number = request.data.nr,
            .backend = &notify_backend,
            .channel = receivers,
            .id = request.id,
        };
        memcpy(call.args, request.data.args, sizeof(call.args));
        receivers_begin_call(receivers, call.tid);
        dispatch_call(&call);
        if (!receivers_end_call(receivers))
            break;
    }
    dispatch_leave();
    return NULL;
}

int notify_serve(struct command *command)
{
    /* This only adds speed, and is absent before Linux 6.6. The flag is passed by value. */
    if (command->session->host->sync_wake_up)
        (void)ioctl(command->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                    SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    return receivers_start(command, work);
}
