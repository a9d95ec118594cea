/*
 * How a program in a run asks its supervisor. It calls
 *
 *     prctl(QUERY_PRCTL, QUERY_VERSION << 8 | kind, text, answer, size)
 *
 * which the filter traps, and which the kernel refuses with EINVAL outside a run. The result is the
 * answer's length. If that exceeds `size`, nothing was written. A query changes nothing in the run.
 */
#pragma once

#include "supervisor/core/call.h"

enum {
    QUERY_PRCTL = 0x7374696c,
    QUERY_VERSION = 2, /* raise it when an answer changes; any other gets EPROTO */
    QUERY_MAX_ANSWER = 32 << 20,
};

enum query_kind {
    QUERY_REFUSALS,
    QUERY_RULES,
    QUERY_READ, /* from here on, `text` is what to explain */
    QUERY_WRITE,
    QUERY_DELETE,
    QUERY_SOCKET,
    QUERY_HOST,
    QUERY_REQUEST, /* "METHOD URL" */
};

/* The handler of the call. */
long query_serve(struct call *call);
