#include "supervisor/guard/follow.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/config.h"
#include "policy/git/control.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/managers.h"

#include <fcntl.h>
#include <pwd.h>

enum {
    MAX_INCLUDE_DEPTH = 10, /* git's own */
    MAX_CONFIG_FILES = 1024,
};

struct follow {
    const struct guard_context *ctx;
    struct targets *targets;
    const char *git_dir; /* NULL for the global settings alone */
    const char *file;    /* the configuration file being read, as it was named */
    int depth, file_count;
    struct map hooks_paths;
    struct map bases;  /* git's possible working directories when it runs a hook */
    struct map inputs; /* each file that a setting makes git read, to its kinds */
    struct managers managers;
    size_t hook_settings; /* how many have been read */
    unsigned failures;    /* TARGET_UNKNOWN and TARGET_OVERSIZE */
};

static char *follow_path(const struct guard_context *ctx, struct targets *targets, const char *base,
                         const char *text)
{
    return tree_view_resolve(&ctx->view, base, text, targets_add_way, targets);
}

static void add_file(struct follow *follow, const char *path, enum target_kind kind)
{
    struct stat status;
    bool exists = tree_view_stat(&follow->ctx->view, path, &status) == 0;
    if (exists && S_ISCHR(status.st_mode))
        return;
    targets_add(follow->targets, path, kind);
    if (exists && S_ISREG(status.st_mode) &&
        (kind == TARGET_HOOK || guard_covers_config(follow->ctx->guard)))
        targets_add_file(follow->targets, &status);
}

static void add_hook(struct follow *follow, const char *folder, const char *name)
{
    AUTO_FREE char *hook = follow_path(follow->ctx, follow->targets, folder, name);
    add_file(follow, hook, TARGET_HOOK);
    managers_read_hook(&follow->managers, &follow->ctx->view, folder, name, hook);
}

/* The run may replace a git-lfs hook with another version, but not write it through a hard link. */
static void add_listed_hook(struct follow *follow, const char *folder, const char *name)
{
    AUTO_FREE char *path = tree_view_join(folder, name);
    struct stat status;
    if (!layout_is_lfs_hook(&follow->ctx->view, path))
        add_hook(follow, folder, name);
    else if (tree_view_stat(&follow->ctx->view, path, &status) == 0)
        targets_add_file(follow->targets, &status);
}

static void add_hooks(struct follow *follow, const char *base, const char *text)
{
    AUTO_FREE char *folder = follow_path(follow->ctx, follow->targets, base, text);
    if (path_is_within(base, folder)) {
        /* The project itself serves as the folder of hooks, and has to stay writable. */
        for (const char *const *name = git_hook_names; *name; name++)
            add_hook(follow, folder, *name);
        return;
    }
    if (strcmp(folder, "/dev/null") != 0)
        targets_add(follow->targets, folder, TARGET_HOOKS);
    AUTO_FD int fd = tree_view_open(&follow->ctx->view, folder, O_RDONLY | O_DIRECTORY);
    follow->failures |= fd == -EACCES ? TARGET_UNKNOWN : 0;
    if (fd < 0)
        return;
    AUTO_DIR DIR *listing = must(fdopendir(take_fd(&fd)));
    for (const struct dirent *item; (item = readdir(listing));)
        if (item->d_name[0] != '.' && !text_ends_with(item->d_name, ".sample") &&
            layout_is_more_than_document(&follow->ctx->view, folder, item->d_name))
            add_listed_hook(follow, folder, item->d_name);
}

/* Expands "~" and "~user" in a path from a setting. NULL if git could not either. */
static char *expand(const struct follow *follow, const char *value)
{
    if (text_starts_with(value, ":(optional)"))
        value += strlen(":(optional)");
    if (value[0] != '~')
        return copy_string(value);
    const char *rest = strchrnul(value, '/');
    const char *home = policy_home(guard_policy(follow->ctx->guard));
    struct passwd user;
    char strings[4096];
    if (rest != value + 1) {
        AUTO_FREE char *name = must(strndup(value + 1, (size_t)(rest - value - 1)));
        struct passwd *found = NULL;
        (void)getpwnam_r(name, &user, strings, sizeof(strings), &found);
        home = found ? found->pw_dir : NULL;
    }
    return home ? text_format("%s%s", home, rest) : NULL;
}

static void add_config(struct follow *follow, const char *base, const char *text);

static void note_input(struct follow *follow, const char *path, int index)
{
    unsigned *kinds = map_insert(&follow->inputs, path, strlen(path), sizeof(*kinds));
    *kinds |= (unsigned)TARGET_FIRST_INPUT << index;
}

/* Older git does not know the ":(optional)" prefix, so the value also counts as a literal path. */
static void follow_input(struct follow *follow, const char *key, const char *value)
{
    int index = git_input_key_index(key);
    if (index < 0 || !guard_covers_config(follow->ctx->guard))
        return;
    AUTO_FREE char *path = expand(follow, value);
    if (path)
        note_input(follow, path, index);
    if (value[0] == ':')
        note_input(follow, value, index);
}

static void mark_symlink(const char *path, void *context)
{
    struct follow *follow = context;
    struct stat status;
    if (tree_view_stat(&follow->ctx->view, path, &status) == 0 && S_ISLNK(status.st_mode))
        targets_add(follow->targets, path, TARGET_SETS_HOOKS);
}

/* Marks a config file, and the symlinks to it, as something whose removal would disable hooks. */
static void mark_sets_hooks(struct follow *follow, const char *base, const char *text)
{
    if (!guard_covers_config(follow->ctx->guard))
        return;
    AUTO_FREE char *path = tree_view_resolve(&follow->ctx->view, base, text, mark_symlink, follow);
    targets_add(follow->targets, path, TARGET_SETS_HOOKS);
}

/* Follows every value of a key and every conditional include: the run can change which applies. */
static int follow_setting(const char *key, const char *value, void *context)
{
    struct follow *follow = context;
    bool is_include = git_key_is_include(key);
    bool is_hooks = strcmp(key, "core.hookspath") == 0;
    bool is_template = strcmp(key, "init.templatedir") == 0;
    follow->hook_settings += git_key_sets_hooks(key);
    if (!value || !*value)
        return 0;
    if (text_starts_with(key, "hook.") && text_ends_with(key, ".command"))
        managers_read_text(&follow->managers, value);
    follow_input(follow, key, value);
    if (follow->git_dir && strcmp(key, "core.worktree") == 0) {
        AUTO_FREE char *worktree =
            follow_path(follow->ctx, follow->targets, follow->git_dir, value);
        targets_add(follow->targets, worktree, TARGET_WORKTREE);
        map_insert(&follow->bases, worktree, strlen(worktree), 0);
    }
    AUTO_FREE char *path = is_include || is_hooks || is_template ? expand(follow, value) : NULL;
    if (path && is_hooks)
        map_insert(&follow->hooks_paths, path, strlen(path), 0);
    if (path && is_template && path[0] == '/' && !follow->git_dir) {
        AUTO_FREE char *hooks = tree_view_join(path, "hooks");
        add_hooks(follow, "/", hooks);
        AUTO_FREE char *config = tree_view_join(path, "config");
        add_config(follow, "/", config);
    }
    if (path && is_include) {
        AUTO_FREE char *named = tree_view_parent(follow->file);
        AUTO_FREE char *folder = follow_path(follow->ctx, follow->targets, "/", named);
        add_config(follow, folder, path);
    }
    return 0;
}

static void add_config(struct follow *follow, const char *base, const char *text)
{
    if (follow->depth > MAX_INCLUDE_DEPTH)
        return;
    if (++follow->file_count > MAX_CONFIG_FILES) {
        follow->failures |= TARGET_UNKNOWN | TARGET_OVERSIZE;
        return;
    }
    AUTO_FREE char *named = text[0] == '/' ? copy_string(text) : tree_view_join(base, text);
    AUTO_FREE char *path = follow_path(follow->ctx, follow->targets, base, text);
    add_file(follow, path, TARGET_CONFIG);
    AUTO_BUFFER struct buffer contents = {0};
    int error = tree_view_read(&follow->ctx->view, path, &contents);
    if (error < 0) {
        if (!tree_view_is_absent(error) && error != -EISDIR && error != -EINVAL)
            follow->failures |= TARGET_UNKNOWN | (error == -EFBIG ? TARGET_OVERSIZE : 0);
        return;
    }
    const char *outer = follow->file;
    size_t hook_settings = follow->hook_settings;
    follow->file = named;
    follow->depth++;
    (void)git_config_read(buffer_text(&contents), contents.length, follow_setting, follow);
    follow->depth--;
    follow->file = outer;
    if (follow->hook_settings > hook_settings)
        mark_sets_hooks(follow, base, text);
}

static void add_global_configs(struct follow *follow)
{
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    const char *home = policy_home(guard_policy(follow->ctx->guard));
    const char *config_home = getenv("XDG_CONFIG_HOME");
    add_config(follow, "/", "/etc/gitconfig");
    if (home) {
        add_config(follow, home, ".gitconfig");
        add_config(follow, home, ".config/git/config");
    }
    if (config_home && config_home[0] == '/') {
        AUTO_FREE char *path = tree_view_join(config_home, "git/config");
        add_config(follow, "/", path);
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path && path[0] == '/')
            add_config(follow, "/", path);
    }
}

/* Relative paths in the global config mean something only inside a repository. */
static void add_paths_from(struct follow *follow, const char *base)
{
    MAP_FOREACH(path, &follow->hooks_paths)
        if (follow->git_dir || *(const char *)path.key == '/')
            add_hooks(follow, base, path.key);
    MAP_FOREACH(input, &follow->inputs) {
        if (!follow->git_dir && *(const char *)input.key != '/')
            continue;
        AUTO_FREE char *file = follow_path(follow->ctx, follow->targets, base, input.key);
        targets_add(follow->targets, file, *(unsigned *)input.value);
    }
}

static void finish(struct follow *follow, const char *common_dir)
{
    MAP_FOREACH(base, &follow->bases)
        add_paths_from(follow, base.key);
    MAP_FOREACH(base, &follow->bases) {
        bool is_worktree = follow->git_dir && strcmp(base.key, follow->git_dir) != 0;
        managers_add_targets(follow->ctx, &follow->managers, common_dir,
                             is_worktree ? base.key : NULL, follow->targets);
    }
    map_clear(&follow->managers.names);
    map_clear(&follow->inputs);
    map_clear(&follow->bases);
    map_clear(&follow->hooks_paths);
}

void follow_global(const struct guard_context *ctx, struct targets *targets)
{
    struct follow follow = {.ctx = ctx, .targets = targets};
    map_insert(&follow.bases, "/", 1, 0);
    add_global_configs(&follow);
    finish(&follow, NULL);
}

char *follow_pointer(const struct guard_context *ctx, const char *folder, const char *text,
                     struct targets *targets)
{
    char *target = follow_path(ctx, targets, folder, text);
    targets_add(targets, target, TARGET_GIT_DIR);
    return target;
}

char *follow_git_dir(const struct guard_context *ctx, const char *folder, struct targets *targets)
{
    AUTO_FREE char *named = tree_view_join(folder, ".git");
    struct stat status;
    if (tree_view_stat(&ctx->view, named, &status) < 0)
        return NULL;
    if (S_ISDIR(status.st_mode))
        return TAKE(named);
    AUTO_FREE char *real = follow_path(ctx, targets, folder, ".git");
    AUTO_BUFFER struct buffer contents = {0};
    int error = tree_view_read(&ctx->view, real, &contents);
    if (error == -EACCES && status.st_uid == geteuid())
        targets_add(targets, folder, TARGET_UNKNOWN);
    if (error < 0)
        return S_ISLNK(status.st_mode) ? follow_pointer(ctx, folder, ".git", targets) : NULL;
    /* The symlink leads to a pointer file that is not named .git, so protect that like a hook. */
    if (S_ISLNK(status.st_mode))
        targets_add(targets, real, TARGET_HOOK);
    AUTO_FREE char *text = git_pointer_text(&contents, "gitdir: ");
    return text ? follow_pointer(ctx, folder, text, targets) : NULL;
}

char *follow_common_dir(const struct guard_context *ctx, const char *git_dir,
                        struct targets *targets)
{
    AUTO_FREE char *file = tree_view_resolve(&ctx->view, git_dir, "commondir", NULL, NULL);
    AUTO_BUFFER struct buffer contents = {0};
    (void)tree_view_read(&ctx->view, file, &contents);
    AUTO_FREE char *text = git_pointer_text(&contents, "");
    AUTO_FREE char *owner = layout_worktree_owner(git_dir);
    if (text) {
        AUTO_FREE char *common = follow_path(ctx, targets, git_dir, text);
        if (!owner || strcmp(owner, common) != 0)
            targets_add(targets, common, TARGET_GIT_DIR);
        return TAKE(common);
    }
    /* Git writes `commondir` last. Until then, assume the one that a linked worktree will get. */
    if (owner && layout_state(ctx, owner) == FOLDER_GIT_DIR)
        return TAKE(owner);
    return copy_string(git_dir);
}

void follow_repository(const struct guard_context *ctx, const char *git_dir, const char *worktree,
                       struct targets *targets)
{
    struct follow follow = {.ctx = ctx, .targets = targets, .git_dir = git_dir};
    AUTO_FREE char *common = follow_common_dir(ctx, git_dir, targets);
    add_global_configs(&follow);
    /* A failure to read the global config must not block this repository. */
    follow.failures = 0;
    follow.file_count = 0;
    map_insert(&follow.bases, git_dir, strlen(git_dir), 0);
    if (worktree)
        map_insert(&follow.bases, worktree, strlen(worktree), 0);
    add_config(&follow, common, "config");
    size_t hook_settings = follow.hook_settings;
    add_config(&follow, git_dir, "config.worktree");
    /* The main config says whether git reads the worktree's. */
    if (follow.hook_settings > hook_settings)
        mark_sets_hooks(&follow, common, "config");
    add_hooks(&follow, common, "hooks");
    unsigned failures = follow.failures;
    finish(&follow, common);

    /* Git ignores another user's repository, and the run cannot have made its config unreadable. */
    struct stat status;
    if (failures && (tree_view_stat(&ctx->view, common, &status) < 0 || status.st_uid == geteuid()))
        targets_add(targets, worktree ? worktree : git_dir, failures);
}

bool follow_root(const struct guard_context *ctx, const char *folder, struct targets *targets)
{
    AUTO_FREE char *dot_git = tree_view_join(folder, ".git");
    struct stat status;
    int error = tree_view_stat(&ctx->view, dot_git, &status);
    if (error < 0 && error != -ENOENT)
        return false;
    AUTO_FREE char *git_dir = error == 0 ? follow_git_dir(ctx, folder, targets) : NULL;
    if (git_dir)
        follow_repository(ctx, git_dir, folder, targets);
    if (!layout_is_complete(&ctx->view, folder, NULL))
        return error == 0;
    follow_repository(ctx, folder, NULL, targets);
    return true;
}
