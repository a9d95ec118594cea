/*
 * A linked worktree keeps its objects and refs in another checkout's git directory. Its own ".git"
 * file could name any directory, so a grant also needs that directory to point back.
 */

#include "policy/rules/builder.h"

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
    return path_absolute(folder, text.data + strlen(prefix));
}

/* Git writes these paths resolved. No link is followed, since a link could fake the match. */
static bool points_to(const char *folder, const char *name, const char *expected)
{
    AUTO_FREE char *target = read_pointer(folder, name, "");
    if (!target)
        return false;
    AUTO_FREE char *normal = paths_normalize(target);
    return strcmp(normal, expected) == 0;
}

/* Stray files in a folder such as /tmp or ~/Downloads must not make it pass for one. */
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
    struct rule_spec spec = {RULE_ALLOW_WRITE, shared, "built-in"};
    struct verdict read = policy_check_path(policy, ACCESS_READ, shared);
    /* The grant reopens reading under a hidden home, but not under a deny aimed at it. */
    builder_add_resolved(builder, &spec, shared)->keeps_hidden =
        !read.allow && (read.rule->is_glob || paths_depth(read.rule->path) == paths_depth(shared));
}

/* A submodule's git directory points back with core.worktree, which git writes in this form. */
static bool is_submodule_of(const char *directory, const char *checkout)
{
    static const char key[] = "\n\tworktree = ";
    AUTO_FREE char *config = text_format("%s/config", directory);
    AUTO_BUFFER struct buffer text = {0};
    if (!strstr(directory, "/.git/modules/") || !is_git_directory(directory) ||
        buffer_read_file(&text, AT_FDCWD, config, POLICY_MAX_SETTINGS_SIZE) < 0)
        return false;
    char *value = strstr(buffer_text(&text), key);
    if (!value)
        return false;
    value += strlen(key);
    AUTO_FREE char *target = path_absolute(directory, strsep(&value, "\r\n"));
    AUTO_FREE char *normal = paths_normalize(target);
    return strcmp(normal, checkout) == 0;
}

static bool grant_for_checkout(struct policy_builder *builder, const struct policy *policy,
                               const char *checkout)
{
    AUTO_FREE char *pointer = read_pointer(checkout, ".git", "gitdir: ");
    if (!pointer || !is_granted(policy, checkout))
        return false;
    struct link_end own = links_follow(builder, pointer, NULL, NULL);
    /* A directory that runs can write proves nothing: an earlier run could have forged it. */
    if (own.existing != paths_depth(own.path) || path_is_within(own.path, checkout) ||
        is_granted(policy, own.path))
        return false;
    if (builder->switches.project && is_submodule_of(own.path, checkout)) {
        grant(builder, policy, own.path);
        return true;
    }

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
            clause->existing == clause->depth && !path_is_within(policy->cwd, rule->path))
            added |= grant_for_checkout(builder, policy, rule->path);
    }
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, policy->cwd);
    for (; folder.length > 1 && is_granted(policy, folder.data); path_pop(&folder))
        added |= grant_for_checkout(builder, policy, folder.data);
    return added;
}
