/*
 * An evaluator is an implementation of the path rules for the replay harness to compare and time:
 * see docs/library.md. A shared object becomes one by defining `const struct evaluator evaluator`.
 * It need not link with anything.
 */
#pragma once

#include "policy/policy.h"

/* A path rule as the builder left it: absolute, and with its symlinks followed. */
struct plain_rule {
    enum rule_kind kind;
    const char *path;    /* literal */
    const char *pattern; /* the components of a glob that follow, with no last "**"; or NULL */
    bool exact;          /* covers nothing below what it matches */
    bool is_device;      /* grants a write to this very path, and no other change */
    bool keeps_hidden;   /* a write grant that does not reopen reading */
    bool anchored;       /* an allow on whose literal path no symlink may be made */
};

struct evaluator {
    const char *name;
    /* Returns the state for the other two. The rules outlive it. */
    void *(*prepare)(const struct plain_rule *rules, size_t count);
    bool (*allows)(const void *state, enum access access, const char *path);
    void (*release)(void *state);
};
