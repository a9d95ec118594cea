/* The supervisor opens a file for its caller, and installs the descriptor there. */
#pragma once

#include "arch/abi.h"
#include "supervisor/fs/argument.h"

#define OPEN_CREATING (O_CREAT | ARCH_O_TMPFILE_BIT)

/* The checked arguments of an open, other than its path. */
struct open_request {
    int flags;
    mode_t mode;
    uint64_t resolve;         /* openat2's RESOLVE_* */
    bool landlock_judges;     /* it only reads, and was trapped so that a refusal can be reported */
    bool flags_are_in_memory; /* so they could change, and the kernel must not read them again */
};

long open_for_caller(struct call *call, const struct path_arg *path,
                     const struct open_request *request);
