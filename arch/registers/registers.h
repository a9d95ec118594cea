/*
 * The registers of a traced thread that has stopped in, or just after, a system call. This folder
 * has one file for each architecture. The setters start from the registers saved at that call.
 */
#pragma once

#include <elf.h>
#include <errno.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

enum {
    ARCH_NO_CALL = -1,
};

/* PTRACE_GETREGSET or PTRACE_SETREGSET. -EINVAL for a thread in 32-bit mode, whose set differs. */
static inline int arch_move_registers(enum __ptrace_request request, pid_t tid, long set,
                                      void *registers, size_t size)
{
    struct iovec vector = {registers, size};
    if (ptrace(request, tid, set, &vector) < 0)
        return -errno;
    return vector.iov_len == size ? 0 : -EINVAL;
}

static inline int arch_save_registers(pid_t tid, struct user_regs_struct *saved)
{
    return arch_move_registers(PTRACE_GETREGSET, tid, NT_PRSTATUS, saved, sizeof(*saved));
}

void arch_get_arguments(const struct user_regs_struct *saved, uint64_t args[static 6]);

/* At a signal's stop: the call that has just failed with EINTR, if it can be restarted. */
int arch_interrupted_call(const struct user_regs_struct *saved);

/* The address below which the thread's stack holds nothing. */
uint64_t arch_free_stack(const struct user_regs_struct *saved);

/*
 * Makes `result` the call's result. With ARCH_NO_CALL the kernel skips a call that has not begun,
 * and never restarts it; with the call's own number it acts on a result that asks for a restart.
 */
int arch_set_result(pid_t tid, const struct user_regs_struct *saved, int number, long result);

/* Rewinds a thread that has left its call to the system call instruction, to make this call. */
int arch_set_next_call(pid_t tid, const struct user_regs_struct *saved, int number,
                       const uint64_t args[static 6]);

/* Has a thread at a seccomp stop make this call instead. -EOPNOTSUPP where that cannot be done. */
int arch_replace_call(pid_t tid, const struct user_regs_struct *saved, int number,
                      const uint64_t args[static 6]);
