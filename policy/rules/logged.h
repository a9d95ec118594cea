/*
 * A policy as an audit log holds it: the compiled clauses, which depend on no file and no setting.
 * tools/replay/logged_policy.h reads it back with the same tables.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

/* The source of the rules that are left out, since every command of a session may add some. */
#define LOGGED_POLICY_OMITS "--result"

/* A bool in a structure, and its name in the log. A row without a name ends a table. */
struct logged_flag {
    const char *name;
    size_t offset;
};

extern const struct logged_flag logged_switches[];     /* of struct policy_switches */
extern const struct logged_flag logged_clause_flags[]; /* of struct clause */

const char *logged_kind_name(enum rule_kind kind);

/*
 * Writes one JSON object. The domain lists come from `hosts`, which may be `policy` itself. It
 * holds no value of a variable or a mask, and no address of a proxy.
 */
void logged_policy_write(struct buffer *out, const struct policy *policy,
                         const struct policy *hosts);
