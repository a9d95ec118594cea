#include "supervisor/guard/managers.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/git/control.h"
#include "policy/git/hooks.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/creators.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    MAX_STUB_SIZE = 64 << 10, /* a larger hook is a program of its own */
};

int managers_refuse(struct guard_context *ctx, const char *detail)
{
    buffer_truncate(&ctx->subject, 0);
    buffer_add(&ctx->subject, GIT_MANAGERS_WORD);
    return guard_refuse(ctx, BUILTIN(GIT_HOOK_MANAGER), detail);
}

void managers_read_text(struct managers *managers, const char *text)
{
    git_manager_files(text, &managers->names);
    managers->has_prek |= git_hook_starts_prek(text);
}

static void read_script(struct managers *managers, const struct tree_view *view, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    if (tree_view_read_up_to(view, path, &text, MAX_STUB_SIZE) == 0)
        managers_read_text(managers, buffer_text(&text));
}

/* Since version 9, husky keeps its stubs in "_". Each runs the same name in the parent folder. */
static void read_husky_stub(struct managers *managers, const struct tree_view *view,
                            const char *hooks, const char *name)
{
    AUTO_FREE char *folder = tree_view_parent(hooks);
    AUTO_FREE char *script = tree_view_join(folder, name);
    /* A folder not named .husky may hold other things, which must stay writable. */
    const char *guarded = guard_is_named(folder, ".husky") ? folder : script;
    map_insert(&managers->names, guarded, strlen(guarded), 0);
    managers_read_text(managers, "husky");
    read_script(managers, view, script);
}

void managers_read_hook(struct managers *managers, const struct tree_view *view, const char *hooks,
                        const char *name, const char *path)
{
    if (!git_is_listed(name, git_hook_names))
        return;
    read_script(managers, view, path);
    if (guard_is_named(hooks, "_"))
        read_husky_stub(managers, view, hooks, name);
}

struct manager_scope {
    const struct guard_context *ctx;
    const char *common_dir, *worktree;
    struct targets *targets;
    const char *folder; /* the one being searched */
};

/* Adds the file that a name resolves to, and returns its path for the caller to free. */
static char *add_target(const struct manager_scope *scope, const char *base, const char *name)
{
    const struct tree_view *view = &scope->ctx->view;
    char *path = tree_view_resolve(view, base, name, targets_add_way, scope->targets);
    struct stat status = {0};
    (void)tree_view_stat(view, path, &status);
    if (!S_ISCHR(status.st_mode))
        targets_add(scope->targets, path, TARGET_MANAGED);
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        targets_add_file(scope->targets, &status);
    return path;
}

/* A manager's folder is guarded as a whole, but a link in it makes a file elsewhere matter too. */
static int add_linked(const struct scan_item *item, void *context)
{
    const struct manager_scope *scope = context;
    struct stat status;
    if (item->type == DT_LNK ||
        (item->type == DT_REG &&
         fstatat(item->parent, item->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         status.st_nlink > 1))
        free(add_target(scope, scope->folder, item->relative + 1));
    return 0;
}

static void add_name(struct manager_scope *scope, const char *base, const char *name)
{
    const struct tree_view *view = &scope->ctx->view;
    AUTO_FREE char *path = add_target(scope, base, name);
    AUTO_FD int fd = tree_view_open(view, path, O_PATH | O_DIRECTORY);
    scope->folder = path;
    if (fd >= 0)
        (void)scan_tree(fd, ".", add_linked, scope);

    /* If the name itself is a symlink, guard the link too. */
    const char *last = path_last_name(name);
    AUTO_FREE char *above = must(strndup(name, (size_t)(last - name)));
    AUTO_FREE char *folder = tree_view_resolve(view, base, above, NULL, NULL);
    AUTO_FREE char *named = tree_view_join(folder, last);
    struct stat status;
    if (tree_view_stat(view, named, &status) == 0 && S_ISLNK(status.st_mode))
        targets_add(scope->targets, named, TARGET_MANAGED);
}

static void add_manager_file(struct manager_scope *scope, const char *name)
{
    const char *base = scope->worktree;
    size_t prefix = 0;
    if (text_starts_with(name, "~/")) {
        base = policy_home(guard_policy(scope->ctx->guard));
        prefix = strlen("~/");
    } else if (text_starts_with(name, GIT_IN_GIT_DIR)) {
        base = scope->common_dir;
        prefix = strlen(GIT_IN_GIT_DIR);
    } else if (name[0] == '/') {
        base = "/";
    }
    if (base)
        add_name(scope, base, name + prefix);
}

static bool is_lifted(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_ALLOW_PROTECTED && strcmp(rule->text, GIT_MANAGERS_WORD) == 0)
            return true;
    }
    return false;
}

void managers_add_targets(const struct guard_context *ctx, const struct managers *managers,
                          const char *common_dir, const char *worktree, struct targets *targets)
{
    if (!managers->names.count || is_lifted(guard_policy(ctx->guard)))
        return;
    struct manager_scope scope = {ctx, common_dir, worktree, targets};
    MAP_FOREACH(name, &managers->names)
        add_manager_file(&scope, name.key);
    if (worktree && managers->has_prek)
        targets_add(targets, worktree, TARGET_PREK);
}

/* As with protected names, the program that created a folder may put these files in it. */
static bool may_fill(struct guard_context *ctx, const char *folder)
{
    struct stat status;
    if (ctx->only_reads || policy_switches(guard_policy(ctx->guard))->strict ||
        tree_view_stat(&ctx->view, folder, &status) < 0)
        return false;
    const struct made_folder *made = creators_find(ctx, folder, &status);
    return made && creators_made_by_caller(ctx->call, made);
}

/* A linked worktree or a submodule has no hooks of its own, so it can be removed as a whole. */
static bool may_empty(const struct guard_context *ctx, const char *worktree)
{
    AUTO_FREE char *dot_git = tree_view_join(worktree, ".git");
    struct stat status;
    return !path_is_within(policy_cwd(guard_policy(ctx->guard)), worktree) &&
           tree_view_stat(&ctx->view, dot_git, &status) == 0 && S_ISREG(status.st_mode);
}

/* Each repository that takes commands from `path` must hold it, and be one of the exceptions. */
static bool all_owners_allow(struct guard_context *ctx, const char *path, bool removes)
{
    AUTO_MAP struct map owners = {0};
    targets_owners_above(&ctx->guard->repositories.targets, path, TARGET_MANAGED, &owners);
    MAP_FOREACH(owner, &owners)
        if (!owner.key_size || !path_is_within(path, owner.key) ||
            !((removes && may_empty(ctx, owner.key)) || may_fill(ctx, owner.key)))
            return false;
    return true;
}

static int check_entry(struct guard_context *ctx, const struct entry *entry, bool removes)
{
    const struct targets *targets = &ctx->guard->repositories.targets;
    if (!guard_covers(ctx->guard, entry))
        return 0;
    struct targets_along along = targets_along(targets, entry->path);
    bool is_allowed;
    if ((along.at | along.above) & TARGET_MANAGED) {
        is_allowed = all_owners_allow(ctx, entry->path, removes);
    } else if (along.above & TARGET_PREK && !removes &&
               guard_is_named_any(entry->path, git_prek_names)) {
        AUTO_FREE char *folder = tree_view_parent(entry->path);
        is_allowed = may_fill(ctx, folder);
    } else {
        return 0;
    }
    if (!is_allowed)
        return managers_refuse(ctx, NULL);
    ctx->flagged |= !removes;
    return 0;
}

int managers_check(struct guard_context *ctx, const struct change *change)
{
    if (change->admission)
        return 0;
    bool removes =
        change->op == OP_DELETE || (change->op == OP_RENAME && !(change->flags & RENAME_EXCHANGE));
    bool was_flagged = ctx->flagged;
    int error = check_entry(ctx, change->entry, removes);
    if (change->op == OP_MKDIR || change->op == OP_ATTRIB)
        ctx->flagged = was_flagged;
    return error == 0 && change->to ? check_entry(ctx, change->to, false) : error;
}
