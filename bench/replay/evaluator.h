/*
 * An evaluator is an implementation of the rules for the replay harness to check and time: see
 * docs/harness.md. A shared object becomes one by defining `const struct evaluator evaluator`, and
 * may define `host_evaluator` too. It need not link with anything. One thread makes all calls.
 */
#pragma once

#include "policy/policy.h"

/*
 * A path rule as the builder left it: absolute, and with its symlinks followed. An isolated run has
 * one more, a RULE_IMPLICIT on "/": only what some allow covers can then be read.
 */
struct plain_rule {
    enum rule_kind kind;
    const char *path;    /* literal */
    const char *pattern; /* the components of a glob that follow, with no last "**"; or NULL */
    bool exact;          /* covers nothing below what it matches */
    bool is_device;      /* grants a write to this very path, and no other change */
    bool keeps_hidden;   /* a write grant that does not reopen reading */
    bool anchored;       /* an allow on whose literal path no symlink may be made */
    bool is_store;       /* a read deny that also keeps out the write grants above it */
    bool is_throwaway;   /* a RULE_PRIVATE that holds only if its path may be read and deleted */
};

struct evaluator {
    const char *name;
    /* Returns the state for the other two. The rules outlive it. Several states may be in use. */
    void *(*prepare)(const struct plain_rule *rules, size_t count);
    bool (*allows)(const void *state, enum access access, const char *path);
    void (*release)(void *state);
};

/* A name is allowed if an allow matches it and no deny does. */
struct host_rule {
    bool allow;
    const char *pattern; /* in lower case; "*" stands for any text, dots included */
    int port; /* 0 for all. For POLICY_ANY_PORT, every allow counts but only such a deny */
};

struct host_evaluator {
    void *(*prepare)(const struct host_rule *rules, size_t count);
    /* The name is in lower case, and has no last dot. */
    bool (*allows)(const void *state, const char *name, int port);
    void (*release)(void *state);
};
