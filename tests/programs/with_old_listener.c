/*
 * with_old_listener COMMAND...: runs a command as on RHEL 9, where seccomp knows no flag from
 * WAIT_KILLABLE_RECV on, and pidfd_open makes no pidfd for a thread.
 */
#include "arch/abi.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Fails a call that has any of these bits in its second argument. */
#define UNKNOWN_FLAGS(number, bits)                                                 \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),          \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),                          \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])), \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),                           \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL)

int main(int count, char **words)
{
    if (count < 2)
        errx(2, "usage: with_old_listener COMMAND...");
    struct sock_filter code[] = {
        UNKNOWN_FLAGS(__NR_seccomp, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                                        SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV),
        UNKNOWN_FLAGS(__NR_pidfd_open, ARCH_PIDFD_THREAD),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(words[1], words + 1);
    err(2, "%s", words[1]);
}
