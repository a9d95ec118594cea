#include "supervisor/guard/validate.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/git/control.h"
#include "policy/git/hooks.h"
#include "policy/git/index.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/links.h"
#include "supervisor/guard/publish.h"

#include <fcntl.h>

enum {
    MAX_SHARED_INDEXES = 1024,
};

const struct rule *validate_rule_of(enum role role)
{
    switch (role) {
    case ROLE_HOOKS:
    case ROLE_SAMPLE:
    case ROLE_HOOK:
    case ROLE_LFS_HOOK:
        return BUILTIN(GIT_HOOKS);
    case ROLE_REMOTE:
        return BUILTIN(GIT_REMOTE_FILE);
    case ROLE_CONFIG:
        return BUILTIN(GIT_CONFIG);
    case ROLE_STATE_FOLDER:
    case ROLE_TODO:
    case ROLE_STRATEGY:
    case ROLE_OPTIONS:
    case ROLE_APPLY_OPTIONS:
        return BUILTIN(GIT_STEPS);
    case ROLE_INDEX:
        return BUILTIN(GIT_INDEX);
    default:
        return BUILTIN(GIT_POINTER);
    }
}

int validate_refuse_unread(struct guard_context *ctx, enum role role, int error, const char *detail)
{
    if (error != -EFBIG)
        return guard_refuse(ctx, validate_rule_of(role), detail);
    AUTO_FREE char *cap =
        text_format("this control file may have %zu MiB at most", layout_size_limit(role) >> 20);
    return guard_refuse(ctx, BUILTIN(GUARD_CAP), cap);
}

struct config_check {
    struct guard_context *ctx;
    const char *path;
};

static bool may_use_worktree(const char *value, void *context)
{
    const struct config_check *check = context;
    struct guard_context *ctx = check->ctx;
    /* In an included file, the value is relative to a git directory that we cannot name. */
    if (!guard_is_named(check->path, "config") && !guard_is_named(check->path, "config.worktree"))
        return false;
    AUTO_FREE char *git_dir = tree_view_parent(check->path);
    AUTO_FREE char *worktree = tree_view_resolve(&ctx->view, git_dir, value, NULL, NULL);
    return validate_may_be_worktree(ctx, worktree) &&
           validate_new_repository(ctx, git_dir, worktree) == 0;
}

/* An installer that may set core.hooksPath would only be refused at its first hook. */
static const struct rule *rule_for_offence(enum role role, const struct buffer *offence)
{
    return role == ROLE_CONFIG && strcmp(buffer_text(offence), "core.hookspath") == 0
               ? BUILTIN(GIT_HOOKS_PATH)
               : validate_rule_of(role);
}

static int validate_review(struct guard_context *ctx, enum role role, const char *path,
                           const struct buffer *before, const struct buffer *after)
{
    static const enum git_file files[] = {
        [ROLE_CONFIG] = GIT_FILE_CONFIG,       [ROLE_TODO] = GIT_FILE_TODO,
        [ROLE_STRATEGY] = GIT_FILE_STRATEGY,   [ROLE_OPTIONS] = GIT_FILE_OPTIONS,
        [ROLE_APPLY_OPTIONS] = GIT_FILE_APPLY,
    };
    struct config_check check = {ctx, path};
    struct git_review review = {files[role], before, after, may_use_worktree, &check};
    AUTO_BUFFER struct buffer offence = {0};
    if (!git_review_passes(&review, &offence))
        return guard_refuse(ctx, rule_for_offence(role, &offence), buffer_text(&offence));
    if (role != ROLE_CONFIG)
        return 0;
    review.leads_to_hooks = guard_targets_at(ctx->guard, path) & TARGET_SETS_HOOKS;
    if (!git_review_keeps_hooks(&review, &offence))
        return guard_refuse(ctx, BUILTIN(GIT_HOOK_SETTINGS), buffer_text(&offence));
    return validate_inputs(ctx, path, after);
}

/*
 * `commondir` may only point from X/worktrees/NAME to X, as git writes it. A common directory needs
 * no HEAD, so a later run can recognize it only by its `worktrees` folder.
 */
static int validate_commondir(struct guard_context *ctx, const char *git_dir, const char *text)
{
    AUTO_FREE char *owner = layout_worktree_owner(git_dir);
    AUTO_FREE char *target = tree_view_resolve(&ctx->view, git_dir, text, NULL, NULL);
    bool is_direct = strcmp(text, "../..") == 0 || strcmp(text, "../../") == 0 ||
                     (text_starts_with(text, target) && strlen(text) <= strlen(target) + 1);
    if (!owner || strcmp(owner, target) != 0 || !is_direct)
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), target);
    return 0;
}

static bool is_in_root(const char *name)
{
    return tree_view_may_hold(&(struct tree_view){0}, "/", name);
}

static int validate_index(struct guard_context *ctx, const struct buffer *index)
{
    AUTO_BUFFER struct buffer offence = {0};
    if (git_index_passes(index, is_in_root, &offence))
        return 0;
    return guard_refuse(ctx, BUILTIN(GIT_INDEX), buffer_text(&offence));
}

int validate_contents(struct guard_context *ctx, enum role role, const char *path,
                      const struct buffer *before, const struct buffer *after)
{
    if (role == ROLE_INDEX)
        return validate_index(ctx, after);
    if (role == ROLE_LFS_HOOK)
        return git_hook_is_lfs(path_last_name(path), after)
                   ? 0
                   : guard_refuse(ctx, BUILTIN(GIT_HOOKS), "it is not git-lfs's own text");
    if (role != ROLE_DOT_GIT && role != ROLE_COMMONDIR && role != ROLE_BACK_POINTER)
        return validate_review(ctx, role, path, before, after);

    const char *prefix = role == ROLE_DOT_GIT ? "gitdir: " : "";
    AUTO_FREE char *old_text = git_pointer_text(before, prefix);
    AUTO_FREE char *text = git_pointer_text(after, prefix);
    AUTO_FREE char *folder = tree_view_parent(path);
    if (text && old_text && strcmp(text, old_text) == 0)
        return 0;
    /* Other implementations of git are laxer about the prefix and about blanks. */
    if (!text)
        return strstr(buffer_text(after), "gitdir:") && role == ROLE_DOT_GIT
                   ? guard_refuse(ctx, BUILTIN(GIT_POINTER), "a malformed pointer")
                   : 0;
    if (!*text || strlen(text) >= PATH_MAX || strchr(" \t", text[0]) ||
        strchr(" \t", text[strlen(text) - 1]) || strpbrk(text, "\r\n"))
        return guard_refuse(ctx, BUILTIN(GIT_POINTER), "a malformed pointer");
    if (role == ROLE_DOT_GIT)
        return validate_pointer(ctx, folder, text);
    if (role == ROLE_COMMONDIR)
        return validate_commondir(ctx, folder, text);
    /* `git worktree repair` and `remove` act on the folder that a `gitdir` file names. */
    AUTO_FREE char *target = tree_view_resolve(&ctx->view, folder, text, NULL, NULL);
    return guard_may_write(ctx->guard, target) ? 0
                                               : guard_refuse(ctx, BUILTIN(GIT_POINTER), target);
}

static int replace_with_copy(struct guard_context *ctx, const char *path,
                             const struct buffer *contents, const struct stat *status)
{
    AUTO_FREE char *now = tree_view_before(&ctx->view, path);
    if (!guard_may_write(ctx->guard, now))
        return 0;
    ctx->needs_copies = true;
    if (!ctx->makes_copies)
        return 0;
    AUTO_FREE char *parent = tree_view_parent(path);
    AUTO_FD int folder = tree_view_open(&ctx->view, parent, O_PATH | O_DIRECTORY);
    return folder < 0 ? folder : publish_file(folder, path_last_name(path), contents, status, 0);
}

int validate_control_file(struct guard_context *ctx, enum role role, const char *path, bool copy)
{
    struct stat status;
    int error = tree_view_stat(&ctx->view, path, &status);
    if (tree_view_is_absent(error) || (error == 0 && S_ISDIR(status.st_mode)))
        return 0;
    AUTO_BUFFER struct buffer contents = {0};
    error = role == ROLE_STATE_FOLDER
                ? -ENOTDIR
                : tree_view_read_up_to(&ctx->view, path, &contents, layout_size_limit(role));
    if (error < 0)
        return validate_refuse_unread(ctx, role, error, path);
    error = validate_contents(ctx, role, path, &(struct buffer){0}, &contents);
    if (error == 0 && copy && replace_with_copy(ctx, path, &contents, &status) < 0)
        return guard_refuse(ctx, validate_rule_of(role), path);
    return error;
}

bool validate_was_guarded(const struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *now = tree_view_before(&ctx->view, folder);
    struct tree_view present = {.near_path = ctx->view.near_path, .near = ctx->view.near};
    if (!now || guard_in_tmpdir(ctx->guard, now))
        return false;
    /*
     * Being a pointer's target proves nothing, since an earlier run may have left the pointer
     * dangling. Nor does a folder that only looks complete because it cannot be searched.
     */
    AUTO_FREE char *inside = tree_view_join(now, ".");
    struct stat status;
    return guard_is_named(now, ".git") || (tree_view_stat(&present, inside, &status) == 0 &&
                                           layout_is_complete(&present, now, NULL));
}

struct index_search {
    struct guard_context *ctx;
    const char *folder;
    struct map paths;
};

static int note_entry(const struct scan_item *item, void *context)
{
    struct index_search *found = context;
    AUTO_FREE char *path = tree_view_join(found->folder, item->name);
    if (layout_is_object_name(item->name))
        return guard_refuse(found->ctx, BUILTIN(GIT_POINTER), path);
    if (guard_is_named(path, LAYOUT_SHARED_INDEX))
        map_insert(&found->paths, path, strlen(path), 0);
    if (found->paths.count > MAX_SHARED_INDEXES)
        return guard_refuse(found->ctx, BUILTIN(GUARD_CAP),
                            "a new git directory may have 1024 shared indexes at most");
    return SCAN_SKIP;
}

/* Judges object names and shared indexes. It lists them first, as each copy alters the folder. */
static int validate_listing(struct guard_context *ctx, const char *folder, bool copy)
{
    struct index_search found = {ctx, folder};
    AUTO_FD int fd = tree_view_open(&ctx->view, folder, O_PATH | O_DIRECTORY);
    int error = fd < 0 ? fd : scan_tree(fd, ".", note_entry, &found);
    if (error < 0 && !ctx->rule)
        error = guard_refuse(ctx, BUILTIN(GIT_POINTER), "the folder cannot be searched");
    MAP_FOREACH(path, &found.paths)
        if (error == 0)
            error = validate_control_file(ctx, ROLE_INDEX, path.key, copy);
    map_clear(&found.paths);
    return error;
}

int validate_hooks_folder(struct guard_context *ctx, const char *folder, bool copy)
{
    if (layout_has_hooks(&ctx->view, folder))
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), folder);
    int error = 0;
    for (const char *const *name = git_lfs_hook_names; *name && error == 0; name++) {
        AUTO_FREE char *path = tree_view_join(folder, *name);
        error = validate_control_file(ctx, ROLE_LFS_HOOK, path, copy);
    }
    return error;
}

int validate_git_dir(struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *hooks = tree_view_join(folder, "hooks");
    struct stat status;
    if (tree_view_stat(&ctx->view, hooks, &status) == 0 && S_ISLNK(status.st_mode))
        return guard_refuse(ctx, BUILTIN(GIT_HOOKS), hooks);

    bool copy = !validate_was_guarded(ctx, folder);
    int error = validate_hooks_folder(ctx, hooks, copy);
    if (error < 0)
        return error;
    for (const char *const *name = layout_remote_folders; *name; name++) {
        AUTO_FREE char *remotes = tree_view_join(folder, *name);
        if (layout_has_entries(&ctx->view, remotes))
            return guard_refuse(ctx, BUILTIN(GIT_REMOTE_FILE), remotes);
    }
    for (const struct control_file *file = layout_control_files; file->name; file++) {
        if (file->role == ROLE_CONFIG && !guard_covers_config(ctx->guard))
            continue;
        AUTO_FREE char *parent = file->folder ? tree_view_join(folder, file->folder) : NULL;
        AUTO_FREE char *path = tree_view_join(parent ? parent : folder, file->name);
        error = validate_control_file(ctx, file->role, path, copy);
        if (error < 0)
            return error;
    }
    error = validate_listing(ctx, folder, copy);
    return error < 0 ? error : links_check_git_dir(ctx, folder);
}
