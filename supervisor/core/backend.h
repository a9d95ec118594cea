/* What a handler's call needs from the backend that received it: seccomp listener or ptrace. */
#pragma once

#include "supervisor/core/call.h"

struct backend {
    /* As call_confirm and call_install_fd. */
    int (*confirm)(struct call *call);
    int (*install_fd)(struct call *call, int fd, int at, bool close_on_exec);
    /* Whether the caller will act on a signal as soon as it is answered. */
    bool (*has_signal)(struct call *call);
    /* Delivers the result. `call` may be gone afterwards. */
    void (*answer)(struct call *call, long result);
    /* Optional: the handler is about to block for long, or has finished blocking. */
    void (*note_block)(struct call *call, bool blocks);
    /* Only where MODE_FD_CHANNEL can be set: runs close_range, sparing FILTER_CHANNEL_FD. */
    call_handler *close_range;
};
