#include "supervisor/guard/links.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/layout.h"

#include <fcntl.h>

/* The folders of a git directory in which git writes or removes files, at any depth. */
static bool is_written_by_git(const char *path)
{
    static const char *const folders[] = {
        "objects",      "refs",         "reftable",  "logs", "info", "rr-cache",
        "rebase-merge", "rebase-apply", "sequencer", "lfs",  NULL};
    return guard_is_named_any(path, folders);
}

/* Git, libgit2 and gitoxide create these links to test whether the file system has symlinks. */
static bool is_probe(const char *path, const char *text)
{
    const char *name = path_last_name(path);
    if (text && strcmp(text, "dangling") == 0)
        return text_starts_with(name, "__file_link");
    return text && strcmp(text, "testing") == 0 &&
           ((name[0] == 't' && strlen(name) == strlen("tXXXXXX")) ||
            text_starts_with(name, "_git2_"));
}

static bool is_in_git_dir(const struct guard_context *ctx, const char *path)
{
    AUTO_FREE char *parent = tree_view_parent(path);
    return layout_state(ctx, parent) != FOLDER_ORDINARY;
}

static bool is_below_written_by_git(const struct guard_context *ctx, const char *path)
{
    AUTO_BUFFER struct buffer folder = {0};
    for (buffer_add(&folder, path); folder.length > 1; path_pop(&folder))
        if (is_written_by_git(folder.data) && is_in_git_dir(ctx, folder.data))
            return true;
    return false;
}

int links_check_one(struct guard_context *ctx, const char *path, const char *text)
{
    AUTO_FREE char *parent = tree_view_parent(path);
    if (is_below_written_by_git(ctx, path) ||
        (layout_is_nest(parent) && is_in_git_dir(ctx, parent)) ||
        (!is_probe(path, text) && is_in_git_dir(ctx, path)))
        return guard_refuse(ctx, BUILTIN(GIT_SYMLINK), NULL);
    return 0;
}

static int refuse_link(const struct scan_item *item, void *ctx)
{
    return item->type == DT_LNK ? guard_refuse(ctx, BUILTIN(GIT_SYMLINK), item->relative + 1) : 0;
}

/* `git gc` would follow a symlink in `worktrees`, and empty what it takes for a stale worktree. */
static int refuse_link_in_nest(const struct scan_item *item, void *ctx)
{
    return item->type == DT_DIR ? SCAN_SKIP : refuse_link(item, ctx);
}

static int refuse_link_in_git_dir(const struct scan_item *item, void *ctx)
{
    if (item->type != DT_DIR || strchr(item->relative + 1, '/'))
        return refuse_link(item, ctx);
    if (!layout_is_nest(item->name))
        return is_written_by_git(item->name) ? 0 : SCAN_SKIP;
    int error = scan_tree(item->parent, item->name, refuse_link_in_nest, ctx);
    return error < 0 ? error : SCAN_SKIP;
}

static int scan(struct guard_context *ctx, int parent, const char *name, scan_visitor *visit)
{
    int error = parent < 0 ? parent : scan_tree(parent, name, visit, ctx);
    if (error == -ELOOP && parent >= 0)
        return guard_refuse(ctx, BUILTIN(GUARD_CAP), GUARD_TOO_DEEP);
    if (error < 0 && !ctx->rule)
        return guard_refuse(ctx, BUILTIN(GIT_SYMLINK), "the folder cannot be searched for one");
    return error;
}

int links_check_arrival(struct guard_context *ctx, const struct entry *source, const char *to)
{
    if (layout_is_nest(to) && is_in_git_dir(ctx, to))
        return scan(ctx, source->parent, source->name, refuse_link_in_nest);
    return is_below_written_by_git(ctx, to) ? scan(ctx, source->parent, source->name, refuse_link)
                                            : 0;
}

int links_check_git_dir(struct guard_context *ctx, const char *folder)
{
    AUTO_FD int fd = tree_view_open(&ctx->view, folder, O_PATH | O_DIRECTORY);
    return scan(ctx, fd, ".", refuse_link_in_git_dir);
}
