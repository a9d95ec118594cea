#include "supervisor/guard/git.h"

#include "policy/builtin/rules.h"
#include "supervisor/guard/links.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/move.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/validate.h"

#include <fcntl.h>
#include <stdio.h>

static int refuse(struct guard_context *ctx, enum role role)
{
    return guard_refuse(ctx, validate_rule_of(role), NULL);
}

static bool has_judged_contents(enum role role)
{
    return role >= ROLE_DOT_GIT;
}

/* Refuses to take away a config that sets hooks, or a symlink that leads to one. */
static int check_hook_settings(struct guard_context *ctx, const char *path)
{
    return guard_targets_at(ctx->guard, path) & TARGET_SETS_HOOKS
               ? guard_refuse(ctx, BUILTIN(GIT_HOOK_SETTINGS), NULL)
               : 0;
}

bool git_guard_needs_exclusive_lock(const struct change *change)
{
    const struct entry *made = change->to ? change->to : change->entry;
    if (change->op == OP_LINK && S_ISLNK(change->entry->status.st_mode))
        return true;
    return (!made->exists || change->op == OP_DELETE) &&
           (layout_is_marker(made->path) || guard_is_named(made->path, ".git"));
}

/*
 * Finds the repositories above a path, and refuses if their targets could not all be recorded. A
 * change that `may_repair` that, such as a deletion, is let through.
 */
static int find_repositories(struct guard_context *ctx, const char *path, bool may_repair)
{
    struct repositories *known = &ctx->guard->repositories;
    if (!ctx->only_reads)
        repositories_search(ctx, path);
    else if (!repositories_have_searched(known, path))
        return -EAGAIN;
    if (may_repair)
        return 0;
    if (repositories_are_too_many(known))
        return guard_refuse(ctx, BUILTIN(GIT_TOO_MANY), NULL);
    if (targets_are_too_many(&known->targets))
        return guard_refuse(ctx, BUILTIN(GUARD_CAP), GUARD_TOO_MANY_TARGETS);
    unsigned above = targets_along(&known->targets, path).above;
    if (above & TARGET_OVERSIZE)
        return guard_refuse(ctx, BUILTIN(GUARD_CAP),
                            "a repository's config is at most 1024 files of 4 MiB each");
    return above & TARGET_UNKNOWN ? guard_refuse(ctx, BUILTIN(GIT_UNKNOWN), NULL) : 0;
}

/* If creating `path` would turn its folder into a git directory, judges that whole folder. */
static int check_completion(struct guard_context *ctx, const char *path)
{
    if (!layout_is_marker(path))
        return 0;
    AUTO_FREE char *folder = tree_view_parent(path);
    if (!layout_is_complete(&ctx->view, folder, path) || validate_was_guarded(ctx, folder))
        return 0;
    int error = validate_git_dir(ctx, folder) ?: validate_new_repository(ctx, folder, NULL);
    if (error == 0)
        repositories_mark(ctx, folder);
    return error;
}

/* Refuses to change a hook or config through a hard link that is older than the run. */
static int check_alias(struct guard_context *ctx, const struct entry *entry)
{
    if (entry->exists && S_ISREG(entry->status.st_mode) &&
        entry->status.st_nlink > (entry->is_unlinked ? 0 : 1) &&
        targets_have_file(&ctx->guard->repositories.targets, &entry->status))
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), "a hard link to a hook or a git config");
    return 0;
}

static int check_write(struct guard_context *ctx, const struct change *change, enum role role)
{
    /* The file has no name, and can get one only by a link. */
    if ((change->flags & O_TMPFILE) == O_TMPFILE)
        return 0;
    if (role == ROLE_NONE && guard_targets_at(ctx->guard, change->entry->path) & TARGET_GIT_DIR)
        return refuse(ctx, ROLE_DOT_GIT);
    if (role == ROLE_NONE || role == ROLE_SAMPLE)
        return check_alias(ctx, change->entry);
    if (!has_judged_contents(role))
        return refuse(ctx, role);
    /* A staged file starts with the old contents, which its writer could then read. */
    bool keeps =
        change->entry->exists && !(change->flags & O_TRUNC) && change->entry->status.st_size;
    if (!change->is_open ||
        (keeps && (role == ROLE_LFS_HOOK || !guard_may_read(ctx->guard, change->entry))))
        return guard_refuse(ctx, validate_rule_of(role), "it can only be replaced as a whole");
    ctx->must_act = true;
    return 0;
}

static int check_attrib(struct guard_context *ctx, const struct change *change, enum role role)
{
    const struct entry *entry = change->entry;
    /* Git skips a global config that it cannot read, which would disable its hooks. */
    if (!change->sets_times && !(change->mode & S_IRUSR) &&
        check_hook_settings(ctx, entry->path) < 0)
        return -EACCES;
    if (role == ROLE_HOOK || role == ROLE_COPY ||
        (role == ROLE_HOOKS && layout_has_hooks(&ctx->view, entry->path)))
        return refuse(ctx, role);
    return has_judged_contents(role) ? 0 : check_alias(ctx, entry);
}

static int check_mkdir(struct guard_context *ctx, const char *path, enum role role)
{
    if (role == ROLE_HOOK || role == ROLE_LFS_HOOK || role == ROLE_SAMPLE || role == ROLE_COPY ||
        role == ROLE_OBJECT_NAME)
        return refuse(ctx, role);
    if (role != ROLE_DOT_GIT)
        return 0;
    AUTO_FREE char *worktree = tree_view_parent(path);
    return validate_new_repository(ctx, path, worktree);
}

/* A symlink, a hard link or a special file: none of them has contents that could be judged. */
static int check_link_or_special(struct guard_context *ctx, const char *path, enum role role,
                                 const char *link_text, bool is_symlink)
{
    if (role == ROLE_DOT_GIT && link_text) {
        AUTO_FREE char *folder = tree_view_parent(path);
        return validate_pointer(ctx, folder, link_text);
    }
    if (role != ROLE_NONE)
        return refuse(ctx, role);
    if (guard_targets_at(ctx->guard, path) & (is_symlink ? TARGET_WAY : TARGET_GIT_DIR))
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), "a repository leads through this name");
    return is_symlink && !guard_in_tmpdir(ctx->guard, path) ? links_check_one(ctx, path, link_text)
                                                            : 0;
}

static int check_removal(struct guard_context *ctx, const struct entry *entry, enum role role)
{
    struct guard *guard = ctx->guard;
    bool is_folder = S_ISDIR(entry->status.st_mode);
    if ((role == ROLE_HOOK && !is_folder) ||
        (role == ROLE_HOOKS && !is_folder && layout_has_hooks(&ctx->view, entry->path)))
        return refuse(ctx, role);
    if (!is_folder && guard_covers_config(guard) &&
        repositories_hold_own_config(&guard->repositories, entry->path))
        return guard_refuse(ctx, BUILTIN(GIT_OWN_CONFIG), NULL);
    return check_hook_settings(ctx, entry->path);
}

static int check_contents(struct guard_context *ctx, enum role role, const char *path)
{
    AUTO_BUFFER struct buffer before = {0};
    if (role != ROLE_INDEX && tree_view_read(&ctx->view, path, &before) < 0)
        buffer_truncate(&before, 0);
    return validate_contents(ctx, role, path, &before, &ctx->contents);
}

static int check_staged(struct guard_context *ctx, const char *path)
{
    if (guard_in_tmpdir(ctx->guard, path))
        return 0;
    int error = find_repositories(ctx, path, false) ?: check_completion(ctx, path);
    if (error < 0)
        return error;
    enum role role = layout_role(ctx, path);
    if (has_judged_contents(role))
        return check_contents(ctx, role, path);
    return role == ROLE_NONE || role == ROLE_SAMPLE ? 0 : refuse(ctx, role);
}

static int check_departure(struct guard_context *ctx, const struct entry *source, const char *to)
{
    struct guard *guard = ctx->guard;
    enum role role = layout_role(ctx, source->path);
    struct targets_along along = targets_along(&guard->repositories.targets, source->path);
    ctx->leaves_guard |= (along.at | along.above) & (TARGET_CONFIG | TARGET_HOOKS | TARGET_MANAGED);
    if (!S_ISDIR(source->status.st_mode))
        return check_removal(ctx, source, role);
    if (role == ROLE_HOOK || (role == ROLE_HOOKS && layout_has_hooks(&ctx->view, source->path)))
        return refuse(ctx, role);
    if (repositories_hold_own_config(&guard->repositories, source->path))
        return guard_refuse(ctx, BUILTIN(GIT_OWN_CONFIG), NULL);
    if (role != ROLE_DOT_GIT || layout_is_nested(ctx, to))
        return 0;
    AUTO_FREE char *hooks = tree_view_join(source->path, "hooks");
    AUTO_FREE char *config = tree_view_join(source->path, "config");
    return layout_has_hooks(&ctx->view, hooks) ? refuse(ctx, ROLE_HOOKS)
                                               : check_hook_settings(ctx, config);
}

/* Judges `source` for its role at `to`, looking at the tree before the rename. */
static int check_arrival(struct guard_context *ctx, const struct entry *source, const char *to,
                         bool is_exchange)
{
    enum role role = layout_role(ctx, to);
    mode_t type = source->status.st_mode & S_IFMT;
    if (type == S_IFDIR) {
        if (role != ROLE_NONE && role != ROLE_DOT_GIT && role != ROLE_HOOKS)
            return refuse(ctx, role);
        if (role == ROLE_HOOKS && validate_hooks_folder(ctx, source->path, true) < 0)
            return -EACCES;
        return links_check_arrival(ctx, source, to);
    }
    if (type != S_IFREG) {
        AUTO_FREE char *text = NULL;
        (void)tree_view_read_link(&ctx->view, source->path, &text);
        /* If a renamed symlink redirects any target, move_check judges that later. */
        int error = check_link_or_special(ctx, to, role, text, false);
        return error == 0 && type == S_IFLNK && role == ROLE_NONE ? links_check_one(ctx, to, text)
                                                                  : error;
    }
    if (role == ROLE_NONE || role == ROLE_SAMPLE)
        return 0;
    if (!has_judged_contents(role) || is_exchange)
        return refuse(ctx, role);
    size_t limit = layout_size_limit(role);
    buffer_truncate(&ctx->contents, 0);
    int error = tree_view_read_up_to(&ctx->view, source->path, &ctx->contents, limit);
    if (error < 0)
        return validate_refuse_unread(ctx, role, error, "it is unreadable");
    ctx->must_act = true;
    return check_contents(ctx, role, to);
}

/* Judges one direction of a rename. ctx->view shows the tree after it. */
static int check_outcome(struct guard_context *ctx, const struct entry *source, const char *to)
{
    if (!S_ISDIR(source->status.st_mode))
        return 0;
    int error = move_gather(ctx, source);
    if (error < 0 || guard_in_tmpdir(ctx->guard, to))
        return error;
    if (guard_is_named(to, ".git")) {
        AUTO_FREE char *worktree = tree_view_parent(to);
        map_insert(&ctx->moved_roots, worktree, strlen(worktree), 0);
        return validate_git_dir(ctx, to);
    }
    if (layout_state(ctx, to) == FOLDER_RESERVED)
        return validate_git_dir(ctx, to);
    return 0;
}

static int check_rename(struct guard_context *ctx, const struct change *change)
{
    struct guard *guard = ctx->guard;
    const struct entry *ends[] = {change->entry, change->to};
    bool is_exchange = change->flags & RENAME_EXCHANGE;
    size_t directions = is_exchange ? 2 : 1;
    bool reroutes = false;
    /* A regular file that is replaced is judged by its contents. */
    int error = change->to->exists && S_ISLNK(change->to->status.st_mode)
                    ? check_hook_settings(ctx, change->to->path)
                    : 0;
    for (size_t i = 0; i < directions && error == 0; i++) {
        const struct entry *source = ends[i];
        const char *to = ends[1 - i]->path;
        if (!guard_in_tmpdir(guard, source->path))
            error = check_departure(ctx, source, to);
        if (error == 0 && !guard_in_tmpdir(guard, to))
            error = check_arrival(ctx, source, to, is_exchange);
        if (!S_ISREG(source->status.st_mode) || S_ISLNK(ends[1 - i]->status.st_mode))
            reroutes |=
                guard_targets_at(ctx->guard, source->path) || guard_targets_at(ctx->guard, to);
        else if (error == 0 && guard_targets_at(ctx->guard, to) & TARGET_GIT_DIR)
            error = refuse(ctx, ROLE_DOT_GIT);
    }

    struct tree_view present = ctx->view;
    ctx->view.from = change->entry->path;
    ctx->view.to = change->to->path;
    ctx->view.is_exchange = is_exchange;
    for (size_t i = 0; i < directions && error == 0; i++)
        error = check_outcome(ctx, ends[i], ends[1 - i]->path);
    if (error == 0 && (reroutes || ctx->moved_roots.count))
        error = move_check(ctx);
    ctx->view = present;
    return error;
}

static enum role role_of(const struct guard_context *ctx, const struct entry *entry)
{
    return guard_covers(ctx->guard, entry) ? layout_role(ctx, entry->path) : ROLE_NONE;
}

static int check_surroundings(struct guard_context *ctx, const struct change *change,
                              const struct entry *entry)
{
    if (!guard_covers(ctx->guard, entry))
        return 0;
    bool may_repair = change->op == OP_DELETE ||
                      (change->op == OP_ATTRIB &&
                       (S_ISDIR(entry->status.st_mode) || role_of(ctx, entry) >= ROLE_DOT_GIT));
    int error = find_repositories(ctx, entry->path, may_repair);
    return error < 0 || entry->exists ? error : check_completion(ctx, entry->path);
}

static int check_link(struct guard_context *ctx, const struct entry *source, const struct entry *to)
{
    enum role role = role_of(ctx, source);
    if (role != ROLE_NONE && role != ROLE_SAMPLE)
        return refuse(ctx, role);
    return check_alias(ctx, source)
               ?: check_link_or_special(ctx, to->path, role_of(ctx, to), NULL,
                                        S_ISLNK(source->status.st_mode));
}

static int check_roles(struct guard_context *ctx, const struct change *change)
{
    const struct entry *entry = change->entry;
    int error = check_surroundings(ctx, change, entry);
    if (error == 0 && change->to)
        error = check_surroundings(ctx, change, change->to);
    if (error < 0)
        return error;
    if (change->to && change->op == OP_LINK)
        return check_link(ctx, entry, change->to);
    if (change->to)
        return guard_covers(ctx->guard, entry) || guard_covers(ctx->guard, change->to)
                   ? check_rename(ctx, change)
                   : 0;

    enum role role = role_of(ctx, entry);
    switch (change->op) {
    case OP_WRITE:
        return check_write(ctx, change, role);
    case OP_ATTRIB:
        return check_attrib(ctx, change, role);
    case OP_MKDIR:
        return check_mkdir(ctx, entry->path, role);
    case OP_DELETE:
        return check_removal(ctx, entry, role);
    default:
        return check_link_or_special(ctx, entry->path, role, change->link_text,
                                     change->op == OP_SYMLINK);
    }
}

static int check_change(struct guard_context *ctx, const struct change *change)
{
    return check_roles(ctx, change) ?: managers_check(ctx, change);
}

/* Reads again the repositories that bear on an entry. Returns whether there were any. */
static bool refresh(const struct guard_context *ctx, const struct entry *entry)
{
    return entry->path[0] == '/' &&
           repositories_refresh_at(ctx, entry->path, entry->exists ? &entry->status : NULL);
}

/* False if the change will not happen: in `stile explain`, or for a rename across mounts. */
static bool may_be_made(const struct guard_context *ctx, const struct change *change)
{
    return !ctx->guard->session->is_dry_run &&
           (change->op != OP_RENAME || ctx->must_act ||
            fd_same_mount(change->entry->parent, change->to->parent));
}

/*
 * The recorded targets may be stale, so after a refusal they are refreshed and the checks repeated.
 * Control files are replaced with copies only in a last pass, so that a refusal changes nothing.
 */
int git_guard_check(struct guard_context *ctx, const struct change *change)
{
    int error = check_change(ctx, change);
    if (ctx->only_reads)
        return error;
    if (error < 0 && refresh(ctx, change->entry) + (change->to && refresh(ctx, change->to)) > 0) {
        guard_restart(ctx);
        error = check_change(ctx, change);
    }
    if (error < 0 || !ctx->needs_copies || !may_be_made(ctx, change))
        return error;
    guard_restart(ctx);
    ctx->makes_copies = true;
    return check_change(ctx, change);
}

int git_guard_check_contents(struct guard_context *ctx, const char *path)
{
    int error = check_staged(ctx, path);
    if (error < 0 && repositories_refresh_at(ctx, path, NULL)) {
        guard_restart(ctx);
        error = check_staged(ctx, path);
    }
    if (error < 0 || !ctx->needs_copies)
        return error;
    ctx->makes_copies = true;
    return check_staged(ctx, path);
}
