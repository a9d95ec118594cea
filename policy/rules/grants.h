/*
 * Grants: what the user allows a session while it runs. They are kept apart from its settings, and
 * are added each time that those are compiled. So a deny that comes later still wins.
 */
#pragma once

#include "policy/rules/builder.h"

enum {
    GRANTS_MAX = 1000,
};

struct grant {
    enum rule_kind kind; /* RULE_ALLOW_READ, RULE_ALLOW_WRITE or RULE_ALLOW_DOMAIN */
    const char *target;  /* an absolute path, which is never read as a glob; or a host */
    const char *source;
    bool is_answer; /* to a question about a write: it follows no link, and opens nothing to read */
};

/* A zeroed list is empty and ready. */
struct grants {
    struct arena texts;
    ARRAY(struct clause) clauses;
};

void grants_free(struct grants *grants);

/*
 * Makes the clause for a grant, whose strings live in `scratch`, a new builder. It fails if the
 * target is malformed, or passes through a symlink that a run under `policy` could have made.
 */
int grants_prepare(struct policy_builder *scratch, const struct policy *policy,
                   const struct grant *grant, struct clause *clause);

/* Appends a copy of a prepared clause. */
void grants_append(struct grants *grants, const struct clause *clause);

/* Compiles settings together with the grants that they do not forbid. */
int grants_compile(struct policy_builder *settings, const struct grants *grants,
                   struct policy **policy);

/*
 * Whether a grant allows something, given the policies without it and with it. If not, this adds
 * the reason to `why`.
 */
bool grants_has_effect(const struct policy_builder *settings, const struct clause *grant,
                       const struct policy *before, const struct policy *after, struct buffer *why);
