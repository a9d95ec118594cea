#include "supervisor/guard/layout.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/control.h"
#include "policy/git/hooks.h"
#include "supervisor/fs/scan.h"

#include <fcntl.h>

enum {
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
    MAX_LFS_HOOK_SIZE = 1024,
};

const struct control_file layout_control_files[] = {
    {NULL, "config", ROLE_CONFIG},
    {NULL, "config.worktree", ROLE_CONFIG},
    {NULL, "commondir", ROLE_COMMONDIR},
    {NULL, "gitdir", ROLE_BACK_POINTER},
    {NULL, "index", ROLE_INDEX},
    {NULL, LAYOUT_SHARED_INDEX, ROLE_INDEX},
    {NULL, "rebase-apply", ROLE_STATE_FOLDER},
    {NULL, "rebase-merge", ROLE_STATE_FOLDER},
    {NULL, "sequencer", ROLE_STATE_FOLDER},
    {"rebase-apply", "apply-opt", ROLE_APPLY_OPTIONS},
    {"rebase-merge", "git-rebase-todo", ROLE_TODO},
    {"rebase-merge", "strategy", ROLE_STRATEGY},
    {"sequencer", "todo", ROLE_TODO},
    {"sequencer", "opts", ROLE_OPTIONS},
    {NULL, NULL},
};

const char *const layout_remote_folders[] = {"remotes", "branches", NULL};

bool layout_is_marker(const char *path)
{
    static const char *const markers[] = {"head",      "objects",   "refs",
                                          "commondir", "worktrees", NULL};
    return guard_is_named_any(path, markers);
}

static bool has(const struct tree_view *view, const char *folder, const char *added,
                const char *name)
{
    return (added && guard_is_named(added, name)) || tree_view_may_hold(view, folder, name);
}

/*
 * Git only tests `objects` and `refs` for the execute permission, so any type of file counts. The
 * common directory of linked worktrees needs no HEAD of its own.
 */
bool layout_is_complete(const struct tree_view *view, const char *folder, const char *added)
{
    if (has(view, folder, added, "objects") && has(view, folder, added, "refs"))
        return has(view, folder, added, "HEAD") || has(view, folder, added, "worktrees");
    return has(view, folder, added, "commondir") && has(view, folder, added, "HEAD");
}

static bool is_git_dir(const struct guard_context *ctx, const char *folder)
{
    const struct repositories *known = &ctx->guard->repositories;
    if (guard_is_named(folder, ".git") || guard_targets_at(ctx->guard, folder) & TARGET_GIT_DIR)
        return true;
    struct stat status;
    if (tree_view_stat(&ctx->view, folder, &status) == 0) {
        struct identity key = identity_of(&status);
        const int64_t *birth = map_find(&known->git_dirs, &key, sizeof(key));
        if (birth && guard_is_same_folder(ctx, folder, *birth))
            return true;
    }
    return layout_is_complete(&ctx->view, folder, NULL);
}

bool layout_is_nest(const char *path)
{
    return guard_is_named(path, "modules") || guard_is_named(path, "worktrees");
}

/* The length of the prefix that ends in a git directory's last `modules` or `worktrees`, or 0. */
static size_t nest_length(const struct guard_context *ctx, const char *path)
{
    AUTO_BUFFER struct buffer above = {0};
    buffer_add(&above, path);
    for (path_pop(&above); above.length > 1;) {
        size_t length = above.length;
        bool is_nest = layout_is_nest(above.data);
        path_pop(&above);
        if (is_nest && is_git_dir(ctx, above.data))
            return length;
    }
    return 0;
}

bool layout_is_nested(const struct guard_context *ctx, const char *path)
{
    return nest_length(ctx, path) > 0;
}

enum folder_state layout_state(const struct guard_context *ctx, const char *folder)
{
    if (is_git_dir(ctx, folder))
        return FOLDER_GIT_DIR;
    size_t nest = nest_length(ctx, folder);
    if (!nest)
        return FOLDER_ORDINARY;
    /* A submodule's name may contain slashes. But a folder inside its git directory is ordinary. */
    AUTO_BUFFER struct buffer above = {0};
    buffer_add(&above, folder);
    for (path_pop(&above); above.length > nest; path_pop(&above))
        if (is_git_dir(ctx, above.data))
            return FOLDER_ORDINARY;
    return FOLDER_RESERVED;
}

char *layout_worktree_owner(const char *path)
{
    AUTO_FREE char *parent = tree_view_parent(path);
    return strcmp(path_last_name(parent), "worktrees") == 0 ? tree_view_parent(parent) : NULL;
}

size_t layout_size_limit(enum role role)
{
    return role == ROLE_INDEX ? LAYOUT_MAX_INDEX_SIZE : TREE_VIEW_MAX_FILE_SIZE;
}

bool layout_is_object_name(const char *name)
{
    if (strlen(name) < SHA1_DIGITS)
        return false;
    AUTO_BUFFER struct buffer folded = {0};
    protected_fold(&folded, name, strlen(name));
    return (folded.length == SHA1_DIGITS || folded.length == SHA256_DIGITS) &&
           strspn(folded.data, "0123456789abcdef") == folded.length;
}

bool layout_is_sample(const char *name)
{
    return text_ends_with(name, ".sample") || git_hook_is_document(path_last_name(name));
}

struct mention {
    const struct tree_view *view;
    const char *folder, *name;
};

static bool may_run_folder(const char *script)
{
    return strstr(script, "/*") || strstr(script, " in *") || strstr(script, "run-parts");
}

/* Stops at a hook that names the document, may run a whole folder, or cannot be read. */
static int find_mention(const struct scan_item *item, void *context)
{
    const struct mention *mention = context;
    if (item->type == DT_DIR || layout_is_sample(item->name))
        return 0;
    AUTO_FREE char *path =
        tree_view_resolve(mention->view, mention->folder, item->relative + 1, NULL, NULL);
    AUTO_FREE char *pattern = text_format("*%s", strrchr(mention->name, '.') ?: mention->name);
    AUTO_BUFFER struct buffer text = {0};
    return tree_view_read(mention->view, path, &text) < 0 ||
                   strlen(buffer_text(&text)) < text.length ||
                   strcasestr(buffer_text(&text), mention->name) ||
                   strcasestr(buffer_text(&text), pattern) || may_run_folder(buffer_text(&text))
               ? -EEXIST
               : 0;
}

/* Whether one of the hooks beside a document may read it or run it. */
static bool is_used_by_hook(const struct tree_view *view, const char *path)
{
    AUTO_FREE char *folder = tree_view_parent(path);
    AUTO_FD int fd = tree_view_open(view, folder, O_PATH | O_DIRECTORY);
    struct mention mention = {view, folder, path_last_name(path)};
    return fd < 0 ? !tree_view_is_absent(fd) : scan_tree(fd, ".", find_mention, &mention) < 0;
}

bool layout_is_more_than_document(const struct tree_view *view, const char *folder,
                                  const char *name)
{
    AUTO_FREE char *path = tree_view_join(folder, name);
    return !git_hook_is_document(name) || is_used_by_hook(view, path);
}

bool layout_is_lfs_hook(const struct tree_view *view, const char *path)
{
    AUTO_BUFFER struct buffer contents = {0};
    return git_hook_has_lfs_name(path_last_name(path)) &&
           tree_view_read_up_to(view, path, &contents, MAX_LFS_HOOK_SIZE) == 0 &&
           git_hook_is_lfs(path_last_name(path), &contents);
}

/* The role of a path that lies directly in a folder of hooks. */
static enum role role_among_hooks(const struct guard_context *ctx, const char *path)
{
    struct stat status;
    if (git_hook_has_lfs_name(path_last_name(path)) &&
        (tree_view_stat(&ctx->view, path, &status) == -ENOENT ||
         layout_is_lfs_hook(&ctx->view, path)))
        return ROLE_LFS_HOOK;
    if (git_hook_is_document(path_last_name(path)))
        return is_used_by_hook(&ctx->view, path) ? ROLE_HOOK : ROLE_SAMPLE;
    return layout_is_sample(path) ? ROLE_SAMPLE : ROLE_HOOK;
}

/* A context that keeps a folder open on its way down a path, so lookups need not start at "/". */
struct descent {
    struct guard_context ctx;
    int fd;
    char *path;
};

static void descent_release(struct descent *descent)
{
    scope_close(&descent->fd);
    free(descent->path);
}

/* Moves to a deeper folder. If that cannot be opened, falls back to the view `first`. */
static void descend(struct descent *descent, const struct tree_view *first, const char *folder)
{
    int fd = tree_view_open(&descent->ctx.view, folder, O_PATH | O_DIRECTORY);
    descent_release(descent);
    descent->fd = fd;
    descent->path = tree_view_before(first, folder);
    descent->ctx.view = *first;
    if (fd >= 0) {
        descent->ctx.view.near = fd;
        descent->ctx.view.near_path = descent->path;
    }
}

/* Tries each `hooks` component of a path, since a submodule may be called "src/hooks". */
static enum role role_by_hooks(const struct guard_context *ctx, const char *path)
{
    CLEANUP(descent_release)
    struct descent descent = {{.guard = ctx->guard, .view = ctx->view}, .fd = -1};
    for (const char *slash = path; *slash;) {
        const char *name = slash + 1;
        slash = strchrnul(name, '/');
        if (!protected_folds_to(name, (size_t)(slash - name), "hooks"))
            continue;
        AUTO_FREE char *hooks = must(strndup(path, (size_t)(slash - path)));
        AUTO_FREE char *folder = tree_view_parent(hooks);
        bool is_direct = *slash && !strchr(slash + 1, '/');
        if (is_git_dir(&descent.ctx, folder)) {
            if (!*slash)
                return ROLE_HOOKS;
            return is_direct ? role_among_hooks(ctx, path) : ROLE_HOOK;
        }
        if (is_direct && guard_is_named_any(path, git_hook_names) &&
            layout_state(ctx, folder) == FOLDER_RESERVED)
            return role_among_hooks(ctx, path);
        if (*slash && !is_direct)
            descend(&descent, &ctx->view, folder);
    }
    return ROLE_NONE;
}

static bool is_remote_folder(const struct guard_context *ctx, const char *path)
{
    if (!guard_is_named_any(path, layout_remote_folders))
        return false;
    AUTO_FREE char *folder = tree_view_parent(path);
    return is_git_dir(ctx, folder);
}

static bool is_remote(const struct guard_context *ctx, const char *path)
{
    AUTO_FREE char *parent = tree_view_parent(path);
    return is_remote_folder(ctx, path) || is_remote_folder(ctx, parent);
}

static enum role role_by_name(const struct guard_context *ctx, const char *path)
{
    const char *name = path_last_name(path);
    size_t length = strlen(name);
    if (protected_folds_to(name, length, ".git"))
        return ROLE_DOT_GIT;
    if (protected_folds_to(name, length, LAYOUT_COPY_PREFIX "*"))
        return ROLE_COPY;
    if (layout_is_object_name(name)) {
        AUTO_FREE char *folder = tree_view_parent(path);
        return layout_state(ctx, folder) == FOLDER_ORDINARY ? ROLE_NONE : ROLE_OBJECT_NAME;
    }
    for (const struct control_file *file = layout_control_files; file->name; file++) {
        if (!protected_folds_to(name, length, file->name))
            continue;
        AUTO_FREE char *parent = tree_view_parent(path);
        if (file->folder && !guard_is_named(parent, file->folder))
            continue;
        AUTO_FREE char *folder = file->folder ? tree_view_parent(parent) : TAKE(parent);
        if (layout_state(ctx, folder) != FOLDER_ORDINARY)
            return file->role;
    }
    return ROLE_NONE;
}

enum role layout_role(const struct guard_context *ctx, const char *path)
{
    struct targets_along targets = targets_along(&ctx->guard->repositories.targets, path);
    if ((targets.at | targets.above) & TARGET_HOOK)
        return ROLE_HOOK;
    enum role role;
    if (targets.above & TARGET_HOOKS)
        role = targets.parent & TARGET_HOOKS ? role_among_hooks(ctx, path) : ROLE_HOOK;
    else
        role = targets.at & TARGET_HOOKS ? ROLE_HOOKS : role_by_hooks(ctx, path);
    /* A file that a config includes is no document, whatever its name. */
    if (role == ROLE_SAMPLE && targets.at & TARGET_CONFIG)
        return ROLE_HOOK;
    if (role == ROLE_NONE && is_remote(ctx, path))
        return ROLE_REMOTE;
    if (role == ROLE_NONE)
        role = targets.at & TARGET_CONFIG ? ROLE_CONFIG : role_by_name(ctx, path);
    if (role == ROLE_CONFIG && !guard_covers_config(ctx->guard))
        return ROLE_NONE;
    return role;
}

static bool is_admitted_hook(const struct tree_view *view, const char *folder, const char *name)
{
    if (layout_is_sample(name))
        return true;
    AUTO_FREE char *path = tree_view_join(folder, name);
    return layout_is_lfs_hook(view, path);
}

static bool has_entries(const struct tree_view *view, const char *folder, bool of_hooks)
{
    AUTO_FREE char *real = tree_view_resolve(view, "/", folder, NULL, NULL);
    AUTO_FD int fd = tree_view_open(view, real, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return !tree_view_is_absent(fd);
    AUTO_DIR DIR *listing = must(fdopendir(take_fd(&fd)));
    for (;;) {
        errno = 0;
        const struct dirent *item = readdir(listing);
        if (!item)
            return errno != 0;
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
            !(of_hooks && is_admitted_hook(view, real, item->d_name)))
            return true;
    }
}

bool layout_has_hooks(const struct tree_view *view, const char *folder)
{
    return has_entries(view, folder, true);
}

bool layout_has_entries(const struct tree_view *view, const char *folder)
{
    return has_entries(view, folder, false);
}
