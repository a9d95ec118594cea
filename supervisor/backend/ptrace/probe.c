/*
 * A call that the host's own filter gives to its listener never reaches a tracer, and would go
 * unjudged. So the command's process first makes every trapped call, to see that each arrives.
 */
#include "arch/abi.h"
#include "supervisor/backend/ptrace/internal.h"

/* No process, descriptor or object has this number, and as flags it creates nothing. */
#define NOTHING 0x7ff00000L

bool probe_is_one(const struct call *call)
{
    return call->args[0] == NOTHING;
}

const char *tracer_find_unseen_call(unsigned modes)
{
    static const uint64_t args[] = {NOTHING, NOTHING, NOTHING, NOTHING, NOTHING, NOTHING};
    for (int number = 0; number < ARCH_NUMBER_LIMIT; number++) {
        const struct row *row = table_find(modes, number, args);
        if (!row || row->action != ACTION_TRAP || number == __NR_bind)
            continue;
        int error = errno_of(syscall(number, NOTHING, NOTHING, NOTHING, NOTHING, NOTHING, NOTHING));
        /* The last two are how a container refuses a call. */
        if (error != PROBE_ANSWER && error != -EPERM && error != -ENOSYS)
            return row->name;
    }
    return NULL;
}
