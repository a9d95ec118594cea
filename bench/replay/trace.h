/* The questions about paths that the first run in an audit log put to its policy. */
#pragma once

#include "policy/base/arena.h"
#include "policy/policy.h"

struct question {
    enum access access;
    const char *path;
};

/* A zeroed trace is empty. */
struct trace {
    struct arena arena;
    const char *cwd;
    const char *home;   /* or NULL */
    const char *tmpdir; /* or NULL */
    ARRAY(struct question) questions;
};

/* Says on standard error why it fails. */
int trace_load(struct trace *trace, const char *file);
void trace_free(struct trace *trace);
