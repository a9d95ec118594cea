/*
 * Linked over the real objects with --wrap, this makes a stile with the faults that the race tests
 * look for, to show that they would find them. It has no Landlock behind it, and is no sandbox.
 *
 * WEAKNESS=continue      a call is judged, and if allowed is left to the kernel
 * WEAKNESS=interruptible a signal can restart a call that the supervisor is already making
 * WEAKNESS=unjudged      the kernel gets every connect, bind and sendto; here alone Landlock stays
 */
#include "arch/abi.h"
#include "supervisor/filter/table.h"
#include "supervisor/fs/change.h"
#include "supervisor/net/decide/route.h"

#include <stdarg.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(table_find);
WRAPPED(change_apply);
WRAPPED(call_install_fd);
WRAPPED(call_owns_its_fds);
WRAPPED(route_find);
WRAPPED(syscall);

static bool continues;
static bool is_interruptible;
static bool leaves_sockets_unjudged;
static _Thread_local bool was_allowed;
static _Thread_local call_handler *real_handler;

__attribute__((constructor)) static void choose_weakness(void)
{
    const char *weakness = getenv("WEAKNESS");
    continues = weakness && strcmp(weakness, "continue") == 0;
    is_interruptible = weakness && strcmp(weakness, "interruptible") == 0;
    leaves_sockets_unjudged = weakness && strcmp(weakness, "unjudged") == 0;
}

static int stop_short(void)
{
    was_allowed = true;
    return -ECANCELED;
}

static long handle_or_continue(struct call *call)
{
    if (leaves_sockets_unjudged &&
        (call->number == __NR_connect || call->number == __NR_bind || call->number == __NR_sendto))
        return CALL_CONTINUE;
    was_allowed = false;
    long result = real_handler(call);
    return was_allowed ? CALL_CONTINUE : result;
}

const struct row *__wrap_table_find(unsigned modes, int number, const uint64_t args[static 6])
{
    static _Thread_local struct row weakened;
    const struct row *row = __real_table_find(modes, number, args);
    if (!row)
        return NULL;
    real_handler = row->handler;
    weakened = *row;
    weakened.handler = handle_or_continue;
    return &weakened;
}

static int do_not_act(const struct change *change)
{
    (void)change;
    return stop_short();
}

int __wrap_change_apply(struct call *call, struct change *change)
{
    if (continues)
        change->act = do_not_act;
    return __real_change_apply(call, change);
}

int __wrap_call_install_fd(struct call *call, int fd, int at, bool close_on_exec)
{
    return continues ? stop_short() : __real_call_install_fd(call, fd, at, close_on_exec);
}

bool __wrap_call_owns_its_fds(struct call *call)
{
    return continues || __real_call_owns_its_fds(call);
}

int __wrap_route_find(struct call *call, struct sock *sock, enum address_use use,
                      const struct address *asked, struct route *route)
{
    int error = __real_route_find(call, sock, use, asked, route);
    return continues && error == 0 ? stop_short() : error;
}

/* Reads six arguments however many were passed, as libc's does. */
__attribute__((no_sanitize("address"))) long __wrap_syscall(long number, ...)
{
    long args[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = va_arg(list, long);
    va_end(list);

    if (number == __NR_landlock_restrict_self && !leaves_sockets_unjudged)
        return 0;
    if (number == __NR_seccomp && is_interruptible && args[2])
        args[1] &= ~(long)(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                           SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV);
    return __real_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
