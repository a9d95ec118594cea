/*
 * The editor, shell and agent files that have a built-in guard, recognized by name alone. Names are
 * compared as a file system that ignores case would compare them.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

enum protected_kind {
    PROTECTED_PLAIN,
    PROTECTED_AGENT,      /* configures a coding agent, perhaps the one that uses stile */
    PROTECTED_GITMODULES, /* git may write it anywhere */
};

struct protected_name {
    const char *pattern; /* one or more components, of which the last may hold one '*' */
    enum protected_kind kind;
    bool home_only;
    bool not_in_home;
    bool has_pointer; /* a file in place of a folder on the way can redirect to another folder */
};

struct protected_match {
    const struct protected_name *name;
    size_t start; /* where the name starts in the path; the folder that holds it ends before that */
    size_t end;
    bool is_partial; /* the path ends on the way to the name, as ".claude" does */
};

/* The table of names, which ends with a NULL pattern. */
extern const struct protected_name protected_names[];

/* Whether a name is protected directly in home, or else in any other folder. */
bool protected_applies(const struct protected_name *name, bool in_home);

/*
 * Finds the next protected name along an absolute path. Start with a zeroed match to visit them
 * all. `home` may be NULL.
 */
bool protected_next(const char *path, const char *home, struct protected_match *match);

/* Whether a word given to --allow-protected covers a match in `path`. */
bool protected_is_lifted_by(const char *word, const char *path,
                            const struct protected_match *match);

/* Whether any of a policy's allowProtected words does. */
bool protected_is_lifted(const struct policy *policy, const char *path,
                         const struct protected_match *match);

/* Adds the flags, each after a space, that a write grant for `path` would need beside it. */
void protected_add_flags(struct buffer *out, const struct policy *policy, const char *path);

/* Appends `length` bytes of text, case-folded. */
void protected_fold(struct buffer *out, const char *text, size_t length);

/* Whether `length` bytes of text fold to the first component of `pattern`, which may hold a '*'. */
bool protected_folds_to(const char *text, size_t length, const char *pattern);
