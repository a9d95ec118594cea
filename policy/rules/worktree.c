/*
 * A linked worktree keeps its objects and refs in another checkout's git directory. The ".git" file
 * that says where is the tree's own and proves nothing, so the other side must vouch for the tree.
 */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "policy/rules/links.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

static bool has_entry(const char *folder, const char *name, mode_t type)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    struct stat status;
    return lstat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

/* The path that a pointer file in a folder holds, made absolute, or NULL. The caller frees it. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
    if (!has_entry(folder, name, S_IFREG))
        return NULL;
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, PATH_MAX) < 0 || strlen(text.data) != text.length)
        return NULL;
    while (text.length && strchr("\r\n", text.data[text.length - 1]))
        buffer_truncate(&text, text.length - 1);
    if (!text_starts_with(text.data, prefix))
        return NULL;
    const char *target = text.data + strlen(prefix);
    return target[0] == '/' ? copy_string(target) : text_format("%s/%s", folder, target);
}

/* Git writes these paths resolved. Following a link in one would let that link vouch instead. */
static bool points_to(const char *folder, const char *name, const char *expected)
{
    AUTO_FREE char *target = read_pointer(folder, name, "");
    if (!target)
        return false;
    AUTO_BUFFER struct buffer normal = {0};
    buffer_add(&normal, "/");
    paths_append(&normal, target);
    return strcmp(normal.data, expected) == 0;
}

/* Files unpacked or left in some folder, such as /tmp or ~/Downloads, must not make it pass. */
static bool is_git_directory(const char *path)
{
    bool named = text_ends_with(path, ".git") || text_ends_with(path, "/.bare") ||
                 strstr(path, "/.git/modules/");
    return named && has_entry(path, "HEAD", S_IFREG) && has_entry(path, "config", S_IFREG) &&
           has_entry(path, "objects", S_IFDIR) && has_entry(path, "refs", S_IFDIR);
}

static bool is_granted(const struct policy *policy, const char *path)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_WRITE, path);
    return verdict.allow && verdict.rule->kind == RULE_ALLOW_WRITE;
}

static void grant(struct policy_builder *builder, const struct policy *policy, const char *shared)
{
    struct draft draft = {RULE_ALLOW_WRITE, shared, "built-in"};
    struct verdict read = policy_check_path(policy, ACCESS_READ, shared);
    /* It shows through a hidden home, but not through a deny that is aimed at it. */
    builder_add_resolved(builder, &draft, shared)->keeps_hidden =
        !read.allow && (read.rule->is_glob || paths_depth(read.rule->path) == paths_depth(shared));
}

static bool grant_for_checkout(struct policy_builder *builder, const struct policy *policy,
                               const char *checkout)
{
    AUTO_FREE char *pointer = read_pointer(checkout, ".git", "gitdir: ");
    if (!pointer || !is_granted(policy, checkout))
        return false;
    struct destination own = links_follow(builder, pointer, NULL, NULL);
    /* What a run can write, an earlier one could have forged. */
    if (own.settled != paths_depth(own.path) || path_is_within(own.path, checkout) ||
        is_granted(policy, own.path))
        return false;

    AUTO_BUFFER struct buffer shared = {0};
    buffer_add(&shared, own.path);
    path_pop(&shared);
    if (strcmp(path_last_name(shared.data), "worktrees") != 0)
        return false;
    path_pop(&shared);
    AUTO_FREE char *dot_git = text_format("%s/.git", checkout);
    if (!points_to(own.path, "gitdir", dot_git) || !points_to(own.path, "commondir", shared.data) ||
        !is_git_directory(shared.data) ||
        (builder->home && path_is_within(builder->home, shared.data)))
        return false;
    grant(builder, policy, shared.data);
    return true;
}

bool worktree_add_grants(struct policy_builder *builder, const struct policy *policy)
{
    bool added = false;
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const struct rule *rule = &clause->rule;
        if (rule->kind == RULE_ALLOW_WRITE && !rule->is_glob && !rule->is_device &&
            clause->settled == clause->depth && !path_is_within(policy->cwd, rule->path))
            added |= grant_for_checkout(builder, policy, rule->path);
    }
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, policy->cwd);
    for (; folder.length > 1 && is_granted(policy, folder.data); path_pop(&folder))
        added |= grant_for_checkout(builder, policy, folder.data);
    return added;
}
