/* The contents of git's control files: what in them could make git run a program. */
#pragma once

#include "policy/base/buffer.h"

enum git_file {
    GIT_FILE_CONFIG,
    GIT_FILE_TODO,     /* the steps left in a rebase or a series of picks */
    GIT_FILE_STRATEGY, /* the merge strategy of a rebase */
    GIT_FILE_OPTIONS,  /* the options of a series of picks */
    GIT_FILE_APPLY,    /* the options that `git am` passes to `git apply` */
};

struct git_review {
    enum git_file file;
    const struct buffer *before; /* what is there now; whatever it holds may stay */
    const struct buffer *after;
    /* Judges a new core.worktree. If it is NULL, none is harmless. */
    bool (*may_use_worktree)(const char *value, void *context);
    void *context;
    bool leads_to_hooks; /* the file sets hooks, perhaps only through another that it brings in */
};

/* Whether the new contents add nothing that runs. If they do, says what in `offence`. */
bool git_review_passes(const struct git_review *review, struct buffer *offence);

/*
 * Whether a new config has the same hook settings as the old, in the same order, since the last
 * one wins. If not, names a key in `offence`. Call it only after git_review_passes.
 */
bool git_review_keeps_hooks(const struct git_review *review, struct buffer *offence);

/* The path after `prefix` in a pointer file, for the caller to free. NULL if git finds none. */
char *git_pointer_text(const struct buffer *contents, const char *prefix);

/* The names under which git looks for a hook, ending with NULL. */
extern const char *const git_hook_names[];
