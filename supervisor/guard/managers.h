/*
 * The files from which an installed hook manager takes its commands. Its hooks are only stubs, so
 * whoever can write these files chooses what git runs.
 */
#pragma once

#include "supervisor/guard/context.h"

/* The hook managers that one repository's hooks start. A zeroed one is empty and ready. */
struct managers {
    struct map names; /* as git_manager_files gives them */
    bool has_prek;
};

/* Notes the managers that a hook's text or command starts. */
void managers_read_text(struct managers *managers, const char *text);

/* The same for the hook at a resolved path, which git finds as `name` in the folder `hooks`. */
void managers_read_hook(struct managers *managers, const struct tree_view *view, const char *hooks,
                        const char *name, const char *path);

/* Adds the managers' files as targets. If `worktree` is NULL, only those outside any worktree. */
void managers_add_targets(const struct guard_context *ctx, const struct managers *managers,
                          const char *common_dir, const char *worktree, struct targets *targets);

int managers_check(struct guard_context *ctx, const struct change *change);

/* Notes a refusal for a manager's file, and returns -EACCES. `detail` may be NULL. */
int managers_refuse(struct guard_context *ctx, const char *detail);
