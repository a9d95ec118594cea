/*
 * Calls that choose which process the kernel signals about a descriptor: its owner. They are
 * checked here where Landlock cannot confine signals.
 */
#include "arch/abi.h"
#include "policy/base/scope.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/target.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* Keeps a terminal's owner from being cleared while O_ASYNC is switched on. */
static pthread_mutex_t owner_lock = PTHREAD_MUTEX_INITIALIZER;

/* The owner of a descriptor gets SIGIO, or whichever signal F_SETSIG names. */
static int check_owner(struct call *call, const struct f_owner_ex *owner)
{
    if (owner->pid <= 0)
        return owner->pid == 0 ? 0 : -ESRCH;
    if (owner->type != F_OWNER_PGRP)
        return target_check(call, owner->pid);
    return target_group_is_own(call, owner->pid) ? 0 : target_refuse(call, -owner->pid);
}

static struct f_owner_ex owner_of(int id)
{
    if (id < 0 && id != INT_MIN)
        return (struct f_owner_ex){F_OWNER_PGRP, -id};
    return (struct f_owner_ex){F_OWNER_PID, id};
}

/*
 * Makes the call for the caller. That is needed to clear an owner, and for one that is given in
 * memory, where another thread could change it after the check.
 */
static long set_owner(struct call *call, const struct f_owner_ex *owner)
{
    AUTO_FD int fd = call_take_fd(call, (int)call->args[0]);
    if (fd < 0)
        return fd == -ENOSYS ? -EPERM : fd;
    int error = call_confirm(call);
    if (error == 0)
        error = check_owner(call, owner);
    LOCKED(&owner_lock);
    return error < 0 ? error : errno_of(fcntl(fd, F_SETOWN_EX, owner));
}

long signal_set_owner(struct call *call)
{
    if (target_signals_are_scoped(call))
        return CALL_CONTINUE;
    struct f_owner_ex owner = owner_of((int)call->args[2]);
    if (owner.pid == 0 && call->session->host->can_take_fds)
        return set_owner(call, &owner);
    int error = check_owner(call, &owner);
    return error < 0 ? error : CALL_CONTINUE;
}

long signal_set_owner_ex(struct call *call)
{
    if (target_signals_are_scoped(call))
        return CALL_CONTINUE;
    struct f_owner_ex owner;
    int error = call_read(call, call->args[2], &owner, sizeof(owner));
    return error < 0 ? error : set_owner(call, &owner);
}

long signal_set_socket_owner(struct call *call)
{
    if (target_signals_are_scoped(call))
        return CALL_CONTINUE;
    int id;
    int error = call_read(call, call->args[2], &id, sizeof(id));
    if (error < 0)
        return error;
    struct f_owner_ex owner = owner_of(id);
    return set_owner(call, &owner);
}

/*
 * With O_ASYNC, a terminal that has no owner signals its foreground process group, which may have
 * members outside the run.
 */
static int give_terminal_an_owner(struct call *call, int fd)
{
    struct f_owner_ex owner;
    if (fcntl(fd, F_GETOWN_EX, &owner) < 0)
        return last_error();
    if (owner.pid != 0)
        return check_owner(call, &owner);
    owner = (struct f_owner_ex){F_OWNER_PID, call_pid(call)};
    return errno_of(fcntl(fd, F_SETOWN_EX, &owner));
}

static bool may_be_terminal(struct call *call)
{
    struct stat status;
    AUTO_FD int pin = call_pin_fd(call, (int)call->args[0]);
    return pin != -EBADF && (pin < 0 || fstat(pin, &status) < 0 || S_ISCHR(status.st_mode));
}

/* F_SETFL with O_ASYNC, and FIOASYNC. */
long signal_set_async(struct call *call)
{
    if (target_signals_are_scoped(call) || (call_owns_its_fds(call) && !may_be_terminal(call)))
        return CALL_CONTINUE;
    AUTO_FD int fd = call_take_fd(call, (int)call->args[0]);
    if (fd < 0)
        return fd == -ENOSYS ? -EPERM : fd;
    bool is_ioctl = call->number == __NR_ioctl;
    int enables = 1;
    int error = is_ioctl ? call_read(call, call->args[2], &enables, sizeof(enables)) : 0;
    if (error < 0 || (error = call_confirm(call)) < 0)
        return error;

    LOCKED(&owner_lock);
    if (enables && isatty(fd) && (error = give_terminal_an_owner(call, fd)) < 0)
        return error;
    return errno_of(is_ioctl ? ioctl(fd, FIOASYNC, &enables)
                             : fcntl(fd, F_SETFL, (int)call->args[2]));
}
