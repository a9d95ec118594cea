#include "supervisor/guard/repositories.h"

#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "supervisor/guard/follow.h"
#include "supervisor/guard/layout.h"

#include <fcntl.h>

struct known_root {
    struct target_share share;
    char folder[];
};

void repositories_mark(const struct guard_context *ctx, const char *git_dir)
{
    struct repositories *known = &ctx->guard->repositories;
    struct stat status;
    if (tree_view_stat(&ctx->view, git_dir, &status) == 0 && S_ISDIR(status.st_mode)) {
        struct identity key = identity_of(&status);
        int64_t *birth = map_insert(&known->git_dirs, &key, sizeof(key), sizeof(*birth));
        *birth = guard_birth(ctx, git_dir);
    }
}

void repositories_unmark(struct repositories *known, const struct stat *status)
{
    struct identity key = identity_of(status);
    map_remove(&known->git_dirs, &key, sizeof(key));
}

/* Whether we cannot reach a path because of permissions that the run could have taken. */
static bool is_unreachable(const struct guard_context *ctx, const char *target)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, target);
    struct stat status;
    if (tree_view_stat(&ctx->view, path.data, &status) != -EACCES)
        return false;
    do
        path_pop(&path);
    while (tree_view_stat(&ctx->view, path.data, &status) < 0 && path.length > 1);
    return path.length > 1 && status.st_uid == geteuid();
}

static bool is_git_unreachable(const struct guard_context *ctx, const char *folder)
{
    AUTO_FREE char *dot_git = tree_view_join(folder, ".git");
    return is_unreachable(ctx, dot_git);
}

/* An unreachable target could be a symlink or hook that leads to further targets. */
static bool has_unreachable_target(const struct guard_context *ctx, const struct targets *targets)
{
    MAP_FOREACH(target, &targets->exact)
        if (targets_kinds_of(target.value) != TARGET_WAY && is_unreachable(ctx, target.key))
            return true;
    return false;
}

static void forget(struct repositories *known, const char *folder)
{
    struct known_root *root = map_find(&known->roots, folder, strlen(folder));
    if (!root)
        return;
    targets_set_share(&known->targets, &root->share, &(struct targets){0}, 0);
    free((void *)root->share.records.items);
    map_remove(&known->roots, folder, strlen(folder));
}

void repositories_learn(const struct guard_context *ctx, const char *folder)
{
    struct repositories *known = &ctx->guard->repositories;
    if (guard_in_tmpdir(ctx->guard, folder))
        return;
    AUTO_TARGETS struct targets found = {0};
    if (!follow_root(ctx, folder, &found)) {
        if (!is_git_unreachable(ctx, folder)) {
            forget(known, folder);
            return;
        }
        targets_add(&found, folder, TARGET_UNKNOWN);
    }
    targets_add(&found, folder, has_unreachable_target(ctx, &found) ? TARGET_UNKNOWN : TARGET_WAY);
    size_t length = strlen(folder);
    struct known_root *root = map_insert(&known->roots, folder, length, sizeof(*root) + length + 1);
    root->share.owner = memcpy(root->folder, folder, length + 1);
    /* Making a config unreadable must not take the guard off its known targets. */
    bool is_unknown = targets_exactly_at(&found, folder) & TARGET_UNKNOWN;
    targets_set_share(&known->targets, &root->share, &found, is_unknown ? ~0U : 0);
    if (layout_is_complete(&ctx->view, folder, NULL) && !is_git_unreachable(ctx, folder))
        repositories_mark(ctx, folder);
}

static void learn_global(const struct guard_context *ctx)
{
    struct repositories *known = &ctx->guard->repositories;
    AUTO_TARGETS struct targets found = {0};
    follow_global(ctx, &found);
    known->global.owner = "";
    targets_set_share(&known->targets, &known->global, &found,
                      has_unreachable_target(ctx, &found) ? ~0U : 0);
}

void repositories_note_loss(const struct guard_context *ctx, const char *folder)
{
    if (map_find(&ctx->guard->repositories.roots, folder, strlen(folder)))
        repositories_learn(ctx, folder);
}

bool repositories_are_too_many(const struct repositories *known)
{
    return known->roots.count > REPOSITORIES_MAX || known->git_dirs.count > REPOSITORIES_MAX;
}

void repositories_skip(struct repositories *known, const char *folder)
{
    if (known->searched.count >= REPOSITORIES_MAX_SEARCHED)
        map_clear(&known->searched);
    map_insert(&known->searched, folder, strlen(folder), 0);
}

/* A quick test whose cost does not depend on depth. `fd` is open on the folder. */
static bool may_be_root(const struct repositories *known, int fd, const char *folder, size_t length)
{
    static const char *const names[] = {".git", "objects", "commondir"};
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(fd, names[i], &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
            return true;
    return map_find(&known->roots, folder, length);
}

static time_t seconds_now(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000000;
}

bool repositories_have_searched(const struct repositories *known, const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') - path);
    return seconds_now() - known->searched_since <= REPOSITORIES_SEARCH_SECONDS &&
           map_find(&known->searched, path, length ?: 1);
}

void repositories_search(const struct guard_context *ctx, const char *path)
{
    struct repositories *known = &ctx->guard->repositories;
    time_t now = seconds_now();
    if (now - known->searched_since > REPOSITORIES_SEARCH_SECONDS) {
        map_clear(&known->searched);
        known->searched_since = now;
    }
    AUTO_FD int fd = -1;
    for (size_t length = strlen(path); length > 1;) {
        while (length > 1 && path[--length] != '/')
            continue;
        if (map_find(&known->searched, path, length))
            return;
        AUTO_FREE char *folder = must(strndup(path, length));
        AUTO_FD int below = take_fd(&fd);
        fd = below >= 0 ? openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC)
                        : tree_view_open(&ctx->view, folder, O_PATH | O_DIRECTORY);
        if (fd < 0 || may_be_root(known, fd, folder, length))
            repositories_learn(ctx, folder);
        repositories_skip(known, folder);
    }
}

void repositories_learn_each(const struct guard_context *ctx, const struct map *roots)
{
    MAP_FOREACH(root, roots) {
        if (root.key_size)
            repositories_learn(ctx, root.key);
        else
            learn_global(ctx);
    }
}

bool repositories_refresh_at(const struct guard_context *ctx, const char *path,
                             const struct stat *status)
{
    const struct targets *targets = &ctx->guard->repositories.targets;
    AUTO_MAP struct map owners = {0};
    targets_owners_below(targets, path, &owners);
    targets_owners_above(targets, path, ~(unsigned)TARGET_WAY, &owners);
    if (status)
        targets_owners_of_file(targets, status, &owners);
    repositories_learn_each(ctx, &owners);
    return owners.count > 0;
}

static char *existing(const struct guard_context *ctx, const char *folder, const char *name)
{
    return tree_view_may_hold(&ctx->view, folder, name) ? tree_view_join(folder, name) : NULL;
}

void repositories_look_again(const struct guard_context *ctx)
{
    map_clear(&ctx->guard->repositories.searched);
    learn_global(ctx);
    AUTO_FREE char *inside = tree_view_join(policy_cwd(guard_policy(ctx->guard)), ".git");
    repositories_search(ctx, inside);
}

void repositories_start(const struct guard_context *ctx)
{
    struct repositories *known = &ctx->guard->repositories;
    const char *cwd = policy_cwd(guard_policy(ctx->guard));
    repositories_look_again(ctx);

    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, cwd);
    while (!map_find(&known->roots, folder.data, folder.length)) {
        if (folder.length == 1)
            return;
        path_pop(&folder);
    }
    AUTO_TARGETS struct targets unused = {0};
    AUTO_FREE char *git_dir = follow_git_dir(ctx, folder.data, &unused);
    const char *own = git_dir ? git_dir : folder.data;
    AUTO_FREE char *common = follow_common_dir(ctx, own, &unused);
    known->own_configs[0] = existing(ctx, common, "config");
    known->own_configs[1] = existing(ctx, own, "config.worktree");
}

bool repositories_hold_own_config(const struct repositories *known, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(known->own_configs); i++) {
        const char *config = known->own_configs[i];
        size_t length = strlen(path);
        if (config && strncasecmp(config, path, length) == 0 &&
            (config[length] == '/' || !config[length]))
            return true;
    }
    return false;
}

void repositories_free(struct repositories *known)
{
    MAP_FOREACH(root, &known->roots)
        free((void *)((struct known_root *)root.value)->share.records.items);
    free((void *)known->global.records.items);
    map_clear(&known->roots);
    map_clear(&known->git_dirs);
    map_clear(&known->searched);
    targets_clear(&known->targets);
    for (size_t i = 0; i < COUNT_OF(known->own_configs); i++)
        free(known->own_configs[i]);
}
