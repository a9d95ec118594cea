/*
 * The git guard. It ensures that no folder which git would accept as a git directory contains, or
 * refers to, a hook, setting or rebase step that the run wrote and that runs a program.
 *
 * A control file is one that git acts on, such as a hook or config. Its role (layout.h) comes from
 * its name and place, or from a repository naming it as a target (targets.h). A pointer is a .git
 * file or symlink, or a `commondir` or `gitdir` file. A root is a folder that holds a .git, or is
 * itself a git directory.
 */
#pragma once

#include "supervisor/guard/context.h"

/*
 * Whether a change must not overlap with any other. It may make or unmake a git directory. Or it is
 * a hard link to a symlink, which would redirect targets that another change finds meanwhile.
 */
bool git_guard_needs_exclusive_lock(const struct change *change);

/*
 * Whether a change may be judged with ctx->only_reads. Its kind and its name can neither make nor
 * alter a repository, so the guard has nothing to note afterwards, other than a new folder.
 */
bool git_guard_is_plain(const struct change *change);

int git_guard_check(struct guard_context *ctx, const struct change *change);

/* Judges ctx->contents as the new contents of `path`. */
int git_guard_check_contents(struct guard_context *ctx, const char *path);

/* Updates the known repositories after a change was made. */
void git_guard_finish(struct guard_context *ctx, const struct change *change);

/* The same, after a name was created or its file was replaced. */
void git_guard_note_name(const struct guard_context *ctx, const char *path, bool is_new);
