/*
 * with_landlock VERSION COMMAND...: runs a command on what looks like an older Landlock. VERSION is
 * a number up to 6, or a 6 with a flaw: 6-without-signals refuses the signal scope, as some of RHEL
 * 9's kernels do, and 6-ignoring-signals accepts it to no effect.
 *
 * Only a listener can answer a call with a version, so stile is left with its ptrace backend.
 */
#include "arch/abi.h"
#include "tests/programs/listener.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/uio.h>

/* Returns the version, a negative errno or LET_THROUGH. */
static long answer(const struct seccomp_notif *call, const char *version)
{
    char *flaw;
    long number = strtol(version, &flaw, 10);
    if (call->data.args[2])
        return call->data.args[2] == LANDLOCK_CREATE_RULESET_VERSION ? number : -EINVAL;

    /* Yama may hide the ruleset of any process but the first. */
    struct arch_landlock_ruleset asked;
    struct iovec here = {&asked, sizeof(asked)};
    struct iovec there = {(void *)call->data.args[0], sizeof(asked)};
    if (process_vm_readv((pid_t)call->pid, &here, 1, &there, 1, 0) < 0)
        return LET_THROUGH;
    if (asked.files >= LANDLOCK_ACCESS_FS_RESOLVE_UNIX ||
        asked.network >= LANDLOCK_ACCESS_NET_BIND_UDP)
        return -EINVAL;
    if (asked.scopes && number < ARCH_LANDLOCK_SCOPES)
        return -E2BIG;
    if (!*flaw || !(asked.scopes & LANDLOCK_SCOPE_SIGNAL))
        return LET_THROUGH;
    if (strcmp(flaw, "-ignoring-signals") != 0)
        return -EINVAL;
    asked.scopes &= ~LANDLOCK_SCOPE_SIGNAL;
    return process_vm_writev((pid_t)call->pid, &here, 1, &there, 1, 0) < 0 ? -errno : LET_THROUGH;
}

int main(int count, char **words)
{
    if (count < 3)
        errx(2, "usage: with_landlock VERSION COMMAND...");
    /* Other flags are not taken, so that stile's own trial of its tracer passes. */
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_landlock_create_ruleset, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LANDLOCK_CREATE_RULESET_ERRATA, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    start_listener(&program, answer, words[1]);
    execvp(words[2], words + 2);
    err(2, "%s", words[2]);
}
