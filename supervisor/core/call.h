/*
 * One trapped system call, and all that a handler may do to its caller, whichever backend received
 * it. The calling thread waits until the handler returns, but its other threads go on. So a handler
 * copies each argument once and opens what it needs, and then calls call_confirm. Only that proves
 * that all of it came from the caller, and not from a new process with the same id.
 */
#pragma once

#include "supervisor/core/command.h"
#include "supervisor/core/stats.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct call {
    struct session *session;
    struct command *command;
    pid_t tid;
    int number;
    uint64_t args[6];
    struct timing *timing; /* for stats_enter */

    /* The rest belongs to the backend and to call.c. */
    const struct backend *backend;
    void *channel;
    uint64_t id;
    struct caller *caller;
};

/* Returns the call's result, a negative errno, or one of the values below. */
typedef long call_handler(struct call *call);

/*
 * Lets the kernel run the call. That is safe only if nothing which the run could change after the
 * check, such as memory, bears on the verdict: see docs/architecture.md.
 */
#define CALL_CONTINUE LONG_MIN
/* A signal cut the wait short: the call restarts or gets EINTR, as the signal's handler asked. */
#define CALL_INTERRUPTED (-512)
/* In place of CALL_INTERRUPTED: once the signal is handled, the call restarts in any case. */
#define CALL_REPEAT (-513)

/* All or nothing: -EFAULT unless every byte could be copied. */
int call_read(struct call *call, uint64_t address, void *into, size_t size);
int call_write(struct call *call, uint64_t address, const void *from, size_t size);

/*
 * Copies a structure that newer kernels may extend. The caller says that it has `given_size` bytes;
 * any beyond our `size` must be zero.
 */
int call_read_struct(struct call *call, uint64_t address, size_t given_size, void *into,
                     size_t size);

/* Returns the length, or -ENAMETOOLONG if `size` bytes hold no NUL. */
int call_read_string(struct call *call, uint64_t address, char *into, size_t size);

/* 0 if the caller still waits in this call, else -ESRCH. It alone may be given a copy of a call. */
int call_confirm(struct call *call);

/* An O_PATH descriptor for what the caller's `fd` (or AT_FDCWD) is open on. Works on every host. */
int call_pin_fd(struct call *call, int fd);

/* A duplicate of the caller's `fd`. -ENOSYS without features.can_take_fds. */
int call_take_fd(struct call *call, int fd);

/* The same, but only where it is quicker than call_pin_fd. After any error, fall back to that. */
int call_borrow_fd(struct call *call, int fd);

/* A number from the caller's /proc/PID/fdinfo/FD, such as "flags" or "tty-index". */
long call_fd_detail(struct call *call, int fd, const char *field);

/*
 * Gives the caller a duplicate of `fd` and returns its number there: the lowest free one if `at`
 * is negative, else `at`, in place of whatever was open there.
 */
int call_install_fd(struct call *call, int fd, int at, bool close_on_exec);

/* The caller's process id, parent, umask and program ("" if unknown). Read once for each call. */
pid_t call_pid(struct call *call);
pid_t call_parent(struct call *call);
mode_t call_umask(struct call *call);
const char *call_exe(struct call *call);

/* Opens a file in the caller's /proc/TID. */
int call_open_proc(struct call *call, const char *name, int flags);

/* Whether the caller has no descriptor left under its limit. */
bool call_is_out_of_fds(struct call *call);

/* Whether nothing else can change the caller's descriptor table while it waits. */
bool call_owns_its_fds(struct call *call);

/* Sends a signal to the calling thread, as the kernel would have for SIGPIPE or SIGXFSZ. */
void call_raise(struct call *call, int signal);

/*
 * Runs `wait`, which may block for ever and returns a result or a negative errno. Hold no lock. If
 * the caller dies or has a signal to handle, the system call in `wait` fails with EINTR; `wait`
 * returns -EINTR for that, and this returns CALL_INTERRUPTED.
 */
long call_block(struct call *call, long (*wait)(void *), void *argument);

/*
 * The same for a call that is not expected to wait. No other worker is woken first, so if it does
 * wait, other calls are held up for a moment.
 */
long call_block_by_chance(struct call *call, long (*wait)(void *), void *argument);
