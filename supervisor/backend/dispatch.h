/* From a trapped call to its handler, and the default way of receiving calls. */
#pragma once

#include "supervisor/core/backend.h"

enum {
    DISPATCH_MAX_WORKERS = 4096, /* threads that run handlers; further calls queue */
};

/* Runs the handler of a call whose fields the backend has filled in, and answers it. */
void dispatch_call(struct call *call);

/* Frees the calling thread's state. Call it before a thread that has dispatched calls ends. */
void dispatch_leave(void);

/* Lets no further handler start, and waits for running ones. The command's tree must have ended. */
void dispatch_stop(struct session *session);

/* Serves the command's seccomp listener, on threads of its own, until the process ends. */
int notify_serve(struct command *command);

/* Before that: serves one call that is waiting, on this thread. Its handler must not block. */
void notify_serve_one(struct command *command);
