#include "arch/registers/registers.h"

enum {
    CALL_INSTRUCTION_SIZE = 2,
    RED_ZONE_SIZE = 128,
};

static int store(pid_t tid, struct user_regs_struct *registers)
{
    return arch_move_registers(PTRACE_SETREGSET, tid, NT_PRSTATUS, registers, sizeof(*registers));
}

void arch_get_arguments(const struct user_regs_struct *saved, uint64_t args[static 6])
{
    args[0] = saved->rdi;
    args[1] = saved->rsi;
    args[2] = saved->rdx;
    args[3] = saved->r10;
    args[4] = saved->r8;
    args[5] = saved->r9;
}

int arch_interrupted_call(const struct user_regs_struct *saved)
{
    return (long)saved->rax == -EINTR ? (int)saved->orig_rax : ARCH_NO_CALL;
}

uint64_t arch_free_stack(const struct user_regs_struct *saved)
{
    return saved->rsp - RED_ZONE_SIZE;
}

int arch_set_result(pid_t tid, const struct user_regs_struct *saved, int number, long result)
{
    struct user_regs_struct registers = *saved;
    registers.orig_rax = (uint64_t)number;
    registers.rax = (uint64_t)result;
    return store(tid, &registers);
}

static struct user_regs_struct with_arguments(struct user_regs_struct registers,
                                              const uint64_t args[static 6])
{
    registers.rdi = args[0];
    registers.rsi = args[1];
    registers.rdx = args[2];
    registers.r10 = args[3];
    registers.r8 = args[4];
    registers.r9 = args[5];
    return registers;
}

int arch_set_next_call(pid_t tid, const struct user_regs_struct *saved, int number,
                       const uint64_t args[static 6])
{
    struct user_regs_struct registers = with_arguments(*saved, args);
    registers.rip -= CALL_INSTRUCTION_SIZE;
    registers.orig_rax = (uint64_t)ARCH_NO_CALL;
    registers.rax = (uint64_t)number;
    return store(tid, &registers);
}

int arch_replace_call(pid_t tid, const struct user_regs_struct *saved, int number,
                      const uint64_t args[static 6])
{
    struct user_regs_struct registers = with_arguments(*saved, args);
    registers.orig_rax = (uint64_t)number;
    return store(tid, &registers);
}
