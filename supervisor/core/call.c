#include "supervisor/core/call.h"

#include "arch/abi.h"
#include "policy/base/buffer.h"
#include "supervisor/core/backend.h"
#include "supervisor/core/caller.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum {
    PROC_NAME_SIZE = 64,
    FIRST_STRING_READ = 256, /* holds most paths, and copying a whole page costs more */
    FDINFO_SIZE = 512,
};

/* A process that cannot be read has died, or runs a program that its user may not read. */
static int transfer_error(ssize_t count, size_t size)
{
    if (count < 0 && errno != EFAULT)
        return errno == EPERM ? -EACCES : last_error();
    return count >= 0 && (size_t)count == size ? 0 : -EFAULT;
}

static struct iovec remote(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
}

int call_read(struct call *call, uint64_t address, void *into, size_t size)
{
    struct iovec from = remote(address, size);
    return transfer_error(process_vm_readv(call->tid, &(struct iovec){into, size}, 1, &from, 1, 0),
                          size);
}

int call_write(struct call *call, uint64_t address, const void *from, size_t size)
{
    struct iovec local = {(void *)from, size};
    struct iovec into = remote(address, size);
    return transfer_error(process_vm_writev(call->tid, &local, 1, &into, 1, 0), size);
}

int call_read_struct(struct call *call, uint64_t address, size_t given_size, void *into,
                     size_t size)
{
    char rest[ARCH_SMALLEST_PAGE] = "";
    if (given_size < size || given_size > sizeof(rest))
        return given_size < size ? -EINVAL : -E2BIG;
    int error = given_size > size ? call_read(call, address + size, rest, given_size - size) : 0;
    for (size_t i = 0; error == 0 && i < given_size - size; i++)
        error = rest[i] ? -E2BIG : 0;
    return error < 0 ? error : call_read(call, address, into, size);
}

int call_read_string(struct call *call, uint64_t address, char *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        /* A string may end just before an unmapped page, so no read crosses a page's end. */
        size_t step = ARCH_SMALLEST_PAGE - (address + done) % ARCH_SMALLEST_PAGE;
        size_t wanted = done == 0 && size > FIRST_STRING_READ ? FIRST_STRING_READ : size - done;
        step = step < wanted ? step : wanted;
        int error = call_read(call, address + done, into + done, step);
        if (error < 0)
            return error;
        const char *end = memchr(into + done, '\0', step);
        if (end)
            return (int)(end - into);
        done += step;
    }
    return -ENAMETOOLONG;
}

int call_confirm(struct call *call)
{
    int error = call->backend->confirm(call);
    if (call->timing && call->timing->stage == STAGE_FETCH)
        stats_switch(call->timing, STAGE_DECIDE);
    return error;
}

int call_install_fd(struct call *call, int fd, int at, bool close_on_exec)
{
    stats_enter(call->timing, STAGE_ANSWER);
    return call->backend->install_fd(call, fd, at, close_on_exec);
}

int call_open_proc(struct call *call, const char *name, int flags)
{
    char path[2 * PROC_NAME_SIZE];
    (void)snprintf(path, sizeof(path), "%d/%s", call->tid, name);
    return errno_of(openat(call->session->host->proc_fd, path, flags | O_CLOEXEC));
}

static int open_fd_file(struct call *call, const char *folder, int fd, int flags)
{
    char name[PROC_NAME_SIZE];
    (void)snprintf(name, sizeof(name), "%s/%d", folder, fd);
    int opened = call_open_proc(call, name, flags);
    return opened == -ENOENT ? -EBADF : opened;
}

int call_pin_fd(struct call *call, int fd)
{
    if (fd == AT_FDCWD)
        return call_open_proc(call, "cwd", O_PATH);
    return open_fd_file(call, "fd", fd, O_PATH);
}

static void forget_pidfd(struct kept_caller *kept)
{
    if (kept->pidfd_tid)
        close(kept->pidfd);
    kept->pidfd_tid = 0;
}

void caller_forget(struct kept_caller *kept)
{
    status_close(&kept->status_file);
    forget_pidfd(kept);
}

/*
 * A pidfd stays with its thread, so it gives ESRCH if the id has passed to another. A caller is
 * given one only when it asks twice in a row, since opening a pidfd costs more than one use saves.
 */
int call_borrow_fd(struct call *call, int fd)
{
    const struct host *host = call->session->host;
    struct kept_caller *kept = call->caller ? call->caller->kept : NULL;
    if (!kept || !host->can_take_fds || !host->thread_pidfds || fd < 0)
        return -ENOSYS;
    bool asks_again = kept->last_asker == call->tid;
    kept->last_asker = call->tid;
    if (kept->pidfd_tid != call->tid) {
        int pidfd = asks_again ? (int)syscall(__NR_pidfd_open, call->tid, ARCH_PIDFD_THREAD) : -1;
        if (pidfd < 0)
            return -ENOSYS;
        forget_pidfd(kept);
        kept->pidfd_tid = call->tid;
        kept->pidfd = pidfd;
    }
    int taken = errno_of(syscall(__NR_pidfd_getfd, kept->pidfd, fd, 0));
    if (taken == -ESRCH)
        forget_pidfd(kept);
    return taken;
}

int call_take_fd(struct call *call, int fd)
{
    const struct host *host = call->session->host;
    if (!host->can_take_fds)
        return -ENOSYS;
    AUTO_FD int process = host->thread_pidfds
                              ? errno_of(syscall(__NR_pidfd_open, call->tid, ARCH_PIDFD_THREAD))
                              : errno_of(syscall(__NR_pidfd_open, call_pid(call), 0));
    if (process < 0)
        return process;
    return errno_of(syscall(__NR_pidfd_getfd, process, fd, 0));
}

long call_fd_detail(struct call *call, int fd, const char *field)
{
    AUTO_FD int info = open_fd_file(call, "fdinfo", fd, O_RDONLY);
    if (info < 0)
        return info;
    char text[FDINFO_SIZE] = "\n";
    if (read(info, text + 1, sizeof(text) - 2) < 0)
        return last_error();
    const char *value = status_field(text, field);
    return value ? strtol(value, NULL, 0) : -ENOENT;
}

/* If the caller has died, this makes up values that are safe to act on. */
static const struct process_status *status_of(struct call *call)
{
    struct caller *caller = call->caller;
    if (caller->has_status)
        return &caller->status;
    int proc_fd = call->session->host->proc_fd;
    int error = caller->kept ? status_read_again(proc_fd, call->tid, &caller->kept->status_file,
                                                 &caller->status)
                             : status_read(proc_fd, call->tid, &caller->status);
    if (error < 0)
        caller->status = (struct process_status){.pid = call->tid, .umask = S_IRWXG | S_IRWXO};
    caller->has_status = true;
    return &caller->status;
}

pid_t call_pid(struct call *call)
{
    return status_of(call)->pid;
}

pid_t call_parent(struct call *call)
{
    return status_of(call)->parent;
}

mode_t call_umask(struct call *call)
{
    return status_of(call)->umask;
}

const char *call_exe(struct call *call)
{
    struct caller *caller = call->caller;
    if (!caller->has_exe) {
        char link[PROC_NAME_SIZE];
        (void)snprintf(link, sizeof(link), "%d/exe", call->tid);
        ssize_t length =
            readlinkat(call->session->host->proc_fd, link, caller->exe, sizeof(caller->exe) - 1);
        caller->exe[length < 0 ? 0 : length] = '\0';
        caller->has_exe = true;
    }
    return caller->exe;
}

bool call_is_out_of_fds(struct call *call)
{
    struct rlimit limit;
    if (prlimit(call->tid, RLIMIT_NOFILE, NULL, &limit) < 0)
        return false;
    /* A tracee receives a descriptor through a socket, which takes one too. */
    rlim_t needed = call->command->tracer && call->session->host->can_take_fds ? 2 : 1;
    if (call->caller->has_status && call->caller->status.fd_slots + needed <= limit.rlim_cur)
        return false;
    for (rlim_t fd = limit.rlim_cur; fd-- > 0;) {
        char name[PROC_NAME_SIZE];
        struct stat link;
        (void)snprintf(name, sizeof(name), "%d/fd/%d", call->tid, (int)fd);
        if (fstatat(call->session->host->proc_fd, name, &link, AT_SYMLINK_NOFOLLOW) < 0 &&
            --needed == 0)
            return false;
    }
    return true;
}

bool call_owns_its_fds(struct call *call)
{
    return status_of(call)->threads == 1 && !call->command->fds_are_shared;
}

void call_raise(struct call *call, int signal)
{
    pid_t pid = call_pid(call);
    if (call_confirm(call) == 0)
        (void)tgkill(pid, call->tid, signal);
}
