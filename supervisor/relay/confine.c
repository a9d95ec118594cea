#include "supervisor/relay/confine.h"

#include "arch/abi.h"
#include "policy/base/buffer.h"
#include "supervisor/core/landlock.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* A call is allowed if, for one of its rows, the low half of an argument has `value` under `mask`.
 */
struct allowance {
    int number;
    unsigned argument;
    uint32_t mask;
    uint32_t value;
};

#define CALL(name)  \
    {               \
        __NR_##name \
    }
#define CALL_IF(name, argument, value)    \
    {                                     \
        __NR_##name, argument, ~0U, value \
    }

/* clang-format off */
static const struct allowance allowances[] = {
    /* Moving bytes. A send with MSG_FASTOPEN could connect a socket somewhere else. */
    CALL_IF(sendmsg, 2, MSG_NOSIGNAL),
    CALL(read), CALL(write), CALL(splice), CALL(poll), CALL(ppoll), CALL(recvmsg),
    CALL(recvfrom), CALL(shutdown), CALL(close), CALL(pipe2),
    CALL_IF(fcntl, 1, F_SETPIPE_SZ), CALL_IF(ioctl, 1, SIOCOUTQNSD), CALL_IF(ioctl, 1, SIOCINQ),
    CALL_IF(setsockopt, 1, IPPROTO_TCP), CALL_IF(setsockopt, 2, SO_KEEPALIVE),
    CALL_IF(setsockopt, 2, SO_LINGER),
    /* Waiting for idle connections. */
    CALL(epoll_create1), CALL(epoll_ctl), CALL(epoll_wait), CALL(epoll_pwait), CALL(eventfd2),
    /* Memory, none of it executable. */
    {__NR_mmap, 2, PROT_EXEC, 0}, {__NR_mprotect, 2, PROT_EXEC, 0},
    CALL(munmap), CALL(mremap), CALL(madvise), CALL(brk),
    /* Threads, and no processes. */
    {__NR_clone, 0, CLONE_THREAD, CLONE_THREAD},
    CALL(futex), CALL(set_robust_list), CALL(rseq), CALL(rt_sigprocmask), CALL(rt_sigreturn),
    CALL(sigaltstack), CALL(sched_yield), CALL_IF(sched_getaffinity, 0, 0), CALL(restart_syscall),
    CALL(exit), CALL(exit_group),
    /* What libc and OpenSSL ask in passing. */
    CALL(clock_gettime), CALL(gettimeofday), CALL(clock_nanosleep), CALL(getrandom), CALL(getpid),
    CALL(gettid),
#ifdef __SANITIZE_ADDRESS__
    CALL(sched_getaffinity),
#endif
};
/* clang-format on */

static void add_allowance(struct buffer *code, const struct allowance *row)
{
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)row->number, 0, row->mask ? 4 : 1),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + row->argument * sizeof(uint64_t)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, row->mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, row->value, 0, 1),
    };
    const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (row->number == ARCH_ABSENT)
        return;
    /* Without a look at arguments, the kernel can remember the verdict. */
    buffer_append(code, steps, row->mask ? sizeof(steps) : 2 * sizeof(steps[0]));
    buffer_append(code, &allow, sizeof(allow));
}

/* The rest gets ENOSYS, on which libc falls back from clone3. */
static int install_filter(void)
{
    const struct sock_filter refuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
    const struct sock_filter start[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH_AUDIT, 1, 0),
        refuse,
    };
    AUTO_BUFFER struct buffer code = {0};
    buffer_append(&code, start, sizeof(start));
    for (size_t i = 0; i < COUNT_OF(allowances); i++)
        add_allowance(&code, &allowances[i]);
    buffer_append(&code, &refuse, sizeof(refuse));

    struct sock_fprog filter = {(unsigned short)(code.length / sizeof(refuse)), (void *)code.data};
    return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
}

static int enter_empty_domain(const struct session *session)
{
    struct arch_landlock_ruleset handled = {
        .files = landlock_write_rights(session->host) | LANDLOCK_ACCESS_FS_EXECUTE |
                 LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR};
    AUTO_FD int ruleset = (int)syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0);
    return ruleset < 0 ? last_error() : landlock_enter(ruleset);
}

/* The standard ones stay taken, or a library's complaint could end up in a connection. */
static int close_others(int link)
{
    AUTO_FD int nothing = open("/", O_PATH | O_CLOEXEC);
#ifdef __SANITIZE_ADDRESS__
    const int last = STDOUT_FILENO; /* reports need the next one */
#else
    const int last = STDERR_FILENO;
#endif
    for (int fd = 0; fd <= last; fd++)
        if (dup2(nothing, fd) < 0)
            return last_error();
    scope_close(&nothing);
    if (link > STDERR_FILENO + 1 && close_range(STDERR_FILENO + 1, (unsigned)link - 1, 0) < 0)
        return last_error();
    return errno_of(close_range((unsigned)link + 1, ~0U, 0));
}

int confine_relay(const struct session *session, int link)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return last_error();
    int error;
    if ((error = close_others(link)) < 0 || (error = enter_empty_domain(session)) < 0)
        return error;
    return install_filter();
}
