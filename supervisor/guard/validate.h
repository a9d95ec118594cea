/* Judges files, folders and targets that are about to become part of a repository. */
#pragma once

#include "supervisor/guard/layout.h"

/* Refuses a control file that could not be read. Names the cap for -EFBIG, and else `detail`. */
int validate_refuse_unread(struct guard_context *ctx, enum role role, int error,
                           const char *detail);

const struct rule *validate_rule_of(enum role role);

/* Judges new contents for a control file, given what it holds now. */
int validate_contents(struct guard_context *ctx, enum role role, const char *path,
                      const struct buffer *before, const struct buffer *after);

/* Judges a control file, if it exists, as if it were all new. For `copy`, see validate_git_dir. */
int validate_control_file(struct guard_context *ctx, enum role role, const char *path, bool copy);

/* Judges a folder that is about to supply hooks. `copy` applies to git-lfs's hooks. */
int validate_hooks_folder(struct guard_context *ctx, const char *folder, bool copy);

/* Whether a folder was a guarded git directory already, under its name before any rename. */
bool validate_was_guarded(const struct guard_context *ctx, const char *folder);

/*
 * Judges a folder that is about to become a git directory, as if the run had written all of it,
 * and replaces its control files with copies, because the run may still have them open.
 */
int validate_git_dir(struct guard_context *ctx, const char *folder);

/* Judges a .git in `folder` that is to lead to `text`. */
int validate_pointer(struct guard_context *ctx, const char *folder, const char *text);

/* Judges the targets that the global config would give a new repository. */
int validate_new_repository(struct guard_context *ctx, const char *git_dir, const char *worktree);

/* Judges targets that are about to take effect. Each must be guarded already, or be harmless. */
int validate_targets(struct guard_context *ctx, const struct targets *targets);

/*
 * Judges the input files that a new config names, for each worktree that uses the config. A new
 * core.worktree also changes where a hook manager looks for its commands.
 */
int validate_inputs(struct guard_context *ctx, const char *path, const struct buffer *config);

/* Whether a later checkout into a folder would stay where the run itself may write. */
bool validate_may_be_worktree(const struct guard_context *ctx, const char *folder);
