/* The checks that whatever is about to become a part of a repository must pass. */
#pragma once

#include "supervisor/guard/layout.h"

/* Refuses a control file that could not be read: for its size if so, or else with `detail`. */
int validate_refuse_unread(struct guard_context *ctx, enum role role, int error,
                           const char *detail);

/* The rule that guards a role. */
const struct rule *validate_rule_of(enum role role);

/* Judges new contents for a control file, given what it holds now. */
int validate_contents(struct guard_context *ctx, enum role role, const char *path,
                      const struct buffer *before, const struct buffer *after);

/* Judges a control file, if there is one, as if all of it were new; then may make it a copy. */
int validate_control_file(struct guard_context *ctx, enum role role, const char *path, bool copy);

/* Judges a folder that is about to supply hooks; then may replace git-lfs's with copies. */
int validate_hooks_folder(struct guard_context *ctx, const char *folder, bool copy);

/* Whether what the view shows at a path is, where it lies now, a git directory under guard. */
bool validate_was_guarded(const struct guard_context *ctx, const char *folder);

/*
 * Judges a folder that is about to become a git directory, as if the run had written all of it,
 * and replaces its control files with copies, because the run may still have them open.
 */
int validate_git_dir(struct guard_context *ctx, const char *folder);

/* Judges a .git in `folder` that is to lead to `text`. */
int validate_pointer(struct guard_context *ctx, const char *folder, const char *text);

/* Judges what a new repository would lead to through the user's own settings. */
int validate_new_repository(struct guard_context *ctx, const char *git_dir, const char *worktree);

/* Judges leads that are about to hold: each has been under guard all along, or is harmless. */
int validate_targets(struct guard_context *ctx, const struct targets *targets);

/*
 * Judges the files that a new config has git read, from each worktree that the config serves. A
 * new core.worktree also decides where a hook manager looks for its commands.
 */
int validate_inputs(struct guard_context *ctx, const char *path, const struct buffer *config);

/* Whether a later checkout into a folder would stay where the run itself may write. */
bool validate_may_be_worktree(const struct guard_context *ctx, const char *folder);
