#include "supervisor/core/host.h"

#include "arch/abi.h"
#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "supervisor/core/landlock.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    YAMA_ADMIN_ONLY = 2,
    MAX_RELEASE_DIGITS = 3,
    OLDEST_KERNEL = KERNEL_RELEASE(5, 19),
};

/* The release that brought each version of Landlock, from ARCH_LANDLOCK_REFER on. */
static const unsigned landlock_releases[] = {
    OLDEST_KERNEL,         KERNEL_RELEASE(6, 2),  KERNEL_RELEASE(6, 7),
    KERNEL_RELEASE(6, 10), KERNEL_RELEASE(6, 12), KERNEL_RELEASE(6, 15),
    KERNEL_RELEASE(7, 0),  KERNEL_RELEASE(7, 1),  KERNEL_RELEASE(7, 2),
};

static int parse_part(const char **text)
{
    size_t digits = strspn(*text, "0123456789");
    int part = digits > 0 && digits <= MAX_RELEASE_DIGITS ? (int)strtol(*text, NULL, 10) : -EINVAL;
    *text += digits;
    return part;
}

int host_parse_release(const char *text, unsigned *release)
{
    int major = parse_part(&text);
    if (major <= 0 || *text++ != '.')
        return -EINVAL;
    int minor = parse_part(&text);
    if (minor < 0 || (*text && (*text++ != '.' || parse_part(&text) < 0)) ||
        (*text && !strchr("-+.", *text)))
        return -EINVAL;
    *release = KERNEL_RELEASE(major, minor);
    return 0;
}

static void forget_newer(unsigned release, struct host *host)
{
    int abi = ARCH_LANDLOCK_REFER - 1;
    for (size_t i = 0; i < COUNT_OF(landlock_releases); i++)
        abi += landlock_releases[i] <= release;
    if (abi < host->landlock_abi)
        host->landlock_abi = abi;
    host->sync_wake_up &= release >= KERNEL_RELEASE(6, 6);
    host->thread_pidfds &= release >= KERNEL_RELEASE(6, 9);
    host->restart_before_receive &= release >= KERNEL_RELEASE(7, 4);
}

/* Runs a trial that confines its process for good. False also if no child can be started. */
static bool holds_in_child(bool (*trial)(const struct host *), const struct host *host)
{
    /* A child with no exit signal can be waited for even where SIGCHLD is ignored. */
    pid_t child = (pid_t)syscall(__NR_clone, 0L, NULL, NULL, NULL, NULL);
    if (child == 0)
        syscall(__NR_exit, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && trial(host));
    int status = 0;
    if (child > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL));
    return WIFEXITED(status) && WEXITSTATUS(status);
}

static bool scope_stops_a_signal(const struct host *host)
{
    AUTO_FD int ruleset = landlock_new_full_ruleset(host);
    return ruleset >= 0 && kill(getppid(), 0) == 0 && landlock_enter(ruleset) == 0 &&
           errno_of(kill(getppid(), 0)) == -EPERM;
}

/*
 * Signals are the one thing that the supervisor leaves to Landlock alone, so the scope is tried
 * out. That takes a child, which is spared where the kernel lists a fix to the scope's own code.
 */
static bool signal_scope_works(const struct host *host)
{
    long fixes = syscall(__NR_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_ERRATA);
    return (fixes > 0 && fixes & ARCH_LANDLOCK_SIGNAL_ERRATUM) ||
           holds_in_child(scope_stops_a_signal, host);
}

static bool has_all_rights(const struct host *host)
{
    AUTO_FD int ruleset = landlock_new_full_ruleset(host);
    return ruleset >= 0;
}

/* A kernel with backports can claim a version that it has only in part, as some of RHEL 9's do. */
static void settle_landlock_version(struct host *host)
{
    while (host->landlock_abi > ARCH_LANDLOCK_REFER && !has_all_rights(host))
        host->landlock_abi--;
    if (host->landlock_abi >= ARCH_LANDLOCK_SCOPES && !signal_scope_works(host))
        host->landlock_abi = ARCH_LANDLOCK_SCOPES - 1;
}

static int probe_landlock(struct host *host)
{
    int abi =
        errno_of(syscall(__NR_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION));
    host->landlock_abi = host->landlock_reported = abi;
    if (abi >= ARCH_LANDLOCK_REFER) {
        settle_landlock_version(host);
        return 0;
    }

    if (abi > 0)
        complain("this kernel's Landlock is too old: stile needs Linux 5.19 or later, or RHEL 9.6 "
                 "or later");
    else if (errno_of(syscall(__NR_landlock_create_ruleset, NULL, 0, FILTER_PROBE_FLAGS)) == -EBUSY)
        complain("this is inside another stile run, and runs cannot nest; the outer run's "
                 "rules already apply here");
    else if (abi == -EOPNOTSUPP)
        complain("Landlock is switched off; add landlock to the kernel's lsm= parameter");
    else
        complain("Landlock is not available (%s): stile needs Linux 5.19 or later with "
                 "Landlock, and a container that lets its calls through",
                 strerror(-abi));
    return -ENOSYS;
}

/* The kernel checks the flags before it reads the missing program. */
static bool has_filter_flags(unsigned long flags)
{
    return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL)) == -EFAULT;
}

static bool has_listener_flag(unsigned long flag)
{
    return has_filter_flags(SECCOMP_FILTER_FLAG_NEW_LISTENER | flag);
}

static int check_yama(void)
{
    AUTO_BUFFER struct buffer scope = {0};
    buffer_read_file(&scope, AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", NAME_MAX);
    long level = strtol(buffer_text(&scope), NULL, 10);
    if (level < YAMA_ADMIN_ONLY)
        return 0;
    complain("kernel.yama.ptrace_scope is %ld, so the supervisor could not read the arguments "
             "of a call; stile needs 0 or 1",
             level);
    return -EPERM;
}

/* Container profiles can refuse these, and every trapped call would then fail. */
static int check_memory_access(void)
{
    static const struct {
        int number;
        const char *name;
    } calls[] = {
        {__NR_process_vm_readv, "process_vm_readv"},
        {__NR_process_vm_writev, "process_vm_writev"},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int error = errno_of(syscall(calls[i].number, 0L, NULL, 0L, NULL, 0L, 0L));
        if (error < 0) {
            complain("%s is not available (%s), so the supervisor could not handle the "
                     "arguments of a call",
                     calls[i].name, strerror(-error));
            return error;
        }
    }
    return 0;
}

int host_probe(unsigned assumed_kernel, struct host *host)
{
    if (assumed_kernel && assumed_kernel < OLDEST_KERNEL) {
        complain("the assumed kernel is too old: stile needs Linux 5.19 or later, because "
                 "before that Landlock refuses every move between folders");
        return -ENOSYS;
    }
    int error = probe_landlock(host);
    if (error < 0 || (error = check_yama()) < 0 || (error = check_memory_access()) < 0)
        return error;
    host->killable_wait = has_listener_flag(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (!host->killable_wait && !has_filter_flags(0)) {
        complain("seccomp is missing or refused: stile needs a kernel with seccomp filters, and a "
                 "container that lets the call through");
        return -ENOSYS;
    }

    AUTO_FD int self = (int)syscall(__NR_pidfd_open, getpid(), ARCH_PIDFD_THREAD);
    host->thread_pidfds = self >= 0;
    host->can_take_fds = errno_of(syscall(__NR_pidfd_getfd, -1, 0, 0)) == -EBADF;
    host->sync_wake_up = true;
    host->restart_before_receive = has_listener_flag(SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV);
    if (assumed_kernel)
        forget_newer(assumed_kernel, host);
    return 0;
}

static bool cannot_listen(const struct host *unused)
{
    (void)unused;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){1, &allow})) == -EBUSY;
}

bool host_listener_is_taken(void)
{
    return holds_in_child(cannot_listen, NULL);
}
