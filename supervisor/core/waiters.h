/*
 * Handlers that block for their caller, in call_block. Nothing tells the supervisor when such a
 * caller dies or gets a signal, so a thread looks for both and interrupts the handler.
 */
#pragma once

enum {
    WAITERS_MAX = 2048, /* beyond this a call that would block fails with EAGAIN */
};

/* Also installs a signal handler, so call it after the command has been started. */
struct waiters *waiters_new(void);
