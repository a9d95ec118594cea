/*
 * The least that a supervisor built on seccomp notification can cost. It makes the command's opens,
 * mkdirat, unlinkat and utimensat itself. It has no policy, reads no umask and CONFINES NOTHING.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/abi.h"

#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(test, value, if_true, if_false) BPF_JUMP(BPF_JMP | (test), value, if_true, if_false)

enum {
    USUAL_PATH = 256,
    PROC_PREFIX = 64,
    STACK_SIZE = 1 << 16
};

static bool trap_reads;
static bool pool;
static int listener = -1;

/* Shares the supervisor's descriptors until it calls exec, so the listener needs no passing. */
static int start_command(void *words)
{
    char **argv = words;
    struct sock_filter rules[] = {
        LOAD(nr),
        SKIP(BPF_JEQ, SYS_mkdirat, 6, 0),
        SKIP(BPF_JEQ, SYS_unlinkat, 5, 0),
        SKIP(BPF_JEQ, SYS_utimensat, 4, 0),
        SKIP(BPF_JEQ, SYS_openat, 0, 4),
        LOAD(args[2]),
        SKIP(BPF_JSET, O_PATH, 2, 0),
        SKIP(BPF_JSET, WRITING, 0, !trap_reads),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    if (listener >= 0)
        execvp(argv[0], argv);
    perror("bare");
    _exit(127);
}

static ssize_t fetch(const struct seccomp_notif *call, int argument, void *out, size_t size)
{
    struct iovec here = {out, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec there = {(void *)(uintptr_t)call->data.args[argument], size};
    return process_vm_readv((pid_t)call->pid, &here, 1, &there, 1, 0);
}

/* The call's path as the supervisor must spell it, or false to leave the call to the kernel. */
static bool spell_path(const struct seccomp_notif *call, char out[PROC_PREFIX + PATH_MAX])
{
    char path[PATH_MAX];
    int folder = (int)call->data.args[0];
    path[0] = '\0';
    if (call->data.args[1]) {
        ssize_t got = fetch(call, 1, path, USUAL_PATH);
        if (got > 0 && !memchr(path, '\0', (size_t)got))
            got = fetch(call, 1, path, sizeof(path));
        if (got <= 0 || !memchr(path, '\0', (size_t)got))
            return false;
    }
    int length = 0;
    if (path[0] != '/' && folder == AT_FDCWD)
        length = snprintf(out, PROC_PREFIX, "/proc/%u/cwd/", call->pid);
    else if (path[0] != '/')
        length =
            snprintf(out, PROC_PREFIX, "/proc/%u/fd/%d%s", call->pid, folder, path[0] ? "/" : "");
    memcpy(out + length, path, strlen(path) + 1);
    /* What these name depends on who asks. */
    return strncmp(path, "/proc/", strlen("/proc/")) != 0 &&
           strncmp(path, "/dev/", strlen("/dev/")) != 0;
}

static int act(const struct seccomp_notif *call, const char *path)
{
    const __u64 *args = call->data.args;
    struct timespec times[2];
    switch (call->data.nr) {
    case SYS_openat:
        return open(path, (int)args[2], (mode_t)args[3]);
    case SYS_mkdirat:
        return mkdir(path, (mode_t)args[2]);
    case SYS_unlinkat:
        return unlinkat(AT_FDCWD, path, (int)args[2]);
    default:
        if (args[2] && fetch(call, 2, times, sizeof(times)) < 0)
            return -1;
        return utimensat(AT_FDCWD, path, args[2] ? times : NULL, (int)args[3]);
    }
}

/* Handing over and answering in one step is quicker on one core, and slower across cores. */
static int hand_over(const struct seccomp_notif *call, int fd)
{
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .flags = pool ? 0 : SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (__u32)fd,
                                       .newfd_flags = call->data.args[2] & O_CLOEXEC};
    int theirs = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    close(fd);
    return theirs;
}

static void answer(const struct seccomp_notif *call)
{
    char path[PROC_PREFIX + PATH_MAX];
    struct seccomp_notif_resp reply = {.id = call->id};
    if (!spell_path(call, path)) {
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else {
        int result = act(call, path);
        if (result >= 0 && call->data.nr == SYS_openat) {
            result = hand_over(call, result);
            if (result >= 0 && !pool)
                return;
        }
        reply.error = result < 0 ? -errno : 0;
        reply.val = result < 0 ? 0 : result;
    }
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* From then on, receiving fails at once. A worker that went on would keep main from its core. */
static bool has_command_ended(void)
{
    return poll(&(struct pollfd){listener}, 1, 0) > 0;
}

static void *serve(void *unused)
{
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            answer(&call);
        else if ((errno != ENOENT && errno != EINTR) || has_command_ended())
            return unused;
    }
}

/* One worker that the kernel wakes on the caller's core, or one for each core woken as usual. */
static bool start_workers(void)
{
    cpu_set_t cores;
    int count = pool && sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
    /* Linux before 6.6 lacks the flag, and has a higher floor. */
    if (!pool)
        (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    for (pthread_t worker; count > 0; count--) {
        if (pthread_create(&worker, NULL, serve, NULL) != 0)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    static _Alignas(16) char stack[STACK_SIZE];
    if (argc < 4) {
        fputs("usage: bare one|pool writes|reads COMMAND...\n", stderr);
        return 2;
    }
    pool = strcmp(argv[1], "pool") == 0;
    trap_reads = strcmp(argv[2], "reads") == 0;
    pid_t command = clone(start_command, stack + sizeof(stack),
                          CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, argv + 3);
    int status;
    if (command < 0 || listener < 0 || !start_workers() || waitpid(command, &status, 0) < 0) {
        fputs("bare: cannot supervise the command\n", stderr);
        return 125;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
