/*
 * The number of the call in progress is a register set of its own. x0 is both the first argument
 * and the result; the kernel keeps a copy for restarts, which a tracer cannot change.
 */
#include "arch/registers/registers.h"

#include <string.h>

enum {
    CALL_INSTRUCTION_SIZE = 4,
    NUMBER_REGISTER = 8,
};

static int store(pid_t tid, struct user_regs_struct *registers, int number)
{
    int error =
        arch_move_registers(PTRACE_SETREGSET, tid, NT_PRSTATUS, registers, sizeof(*registers));
    if (error < 0)
        return error;
    return arch_move_registers(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}

void arch_get_arguments(const struct user_regs_struct *saved, uint64_t args[static 6])
{
    memcpy(args, saved->regs, 6 * sizeof(args[0]));
}

/* Never known here: at a signal's stop, the result has overwritten the first argument. */
int arch_interrupted_call(const struct user_regs_struct *saved)
{
    (void)saved;
    return ARCH_NO_CALL;
}

uint64_t arch_free_stack(const struct user_regs_struct *saved)
{
    return saved->sp;
}

int arch_set_result(pid_t tid, const struct user_regs_struct *saved, int number, long result)
{
    struct user_regs_struct registers = *saved;
    registers.regs[0] = (uint64_t)result;
    return store(tid, &registers, number);
}

int arch_set_next_call(pid_t tid, const struct user_regs_struct *saved, int number,
                       const uint64_t args[static 6])
{
    struct user_regs_struct registers = *saved;
    registers.pc -= CALL_INSTRUCTION_SIZE;
    registers.regs[NUMBER_REGISTER] = (uint64_t)number;
    memcpy(registers.regs, args, 6 * sizeof(args[0]));
    return store(tid, &registers, ARCH_NO_CALL);
}

/* The filter would judge the new call by the kernel's copy of the old first argument. */
int arch_replace_call(pid_t tid, const struct user_regs_struct *saved, int number,
                      const uint64_t args[static 6])
{
    (void)tid;
    (void)saved;
    (void)number;
    (void)args;
    return -EOPNOTSUPP;
}
