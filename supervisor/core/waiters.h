/*
 * Handlers that are blocked in call_block. Nothing tells the supervisor when their caller dies or
 * gets a signal, so a thread checks for both at intervals and interrupts the handler.
 */
#pragma once

enum {
    WAITERS_MAX = 2048, /* beyond this a call that would block fails with EAGAIN */
};

/* Also installs a signal handler, so call it after the command has been started. */
struct waiters *waiters_new(void);
