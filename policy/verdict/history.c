#include "policy/verdict/history.h"

#include "policy/base/text.h"
#include "policy/git/history.h"

/* What follows the first .git in a path, or the bare NAME.git that the rule names. Else NULL. */
static const char *inside_git_dir(const char *path, const struct rule *rule)
{
    size_t length = strlen(rule->path);
    if (text_ends_with(rule->path, ".git") && strncasecmp(path, rule->path, length) == 0 &&
        path[length] == '/')
        return path + length;
    const char *dot_git = strcasestr(path, "/.git/");
    return dot_git ? dot_git + strlen("/.git") : NULL;
}

bool verdict_history_lets_go(const struct file_call *call, const struct file_facts *file,
                             const struct rule *rule)
{
    const char *inside = inside_git_dir(file->path, rule);
    bool is_empty_folder = S_ISDIR(file->type) && call->op == FILE_DELETE;
    if (!inside || call->exchanges || !(S_ISREG(file->type) || is_empty_folder))
        return false;
    enum git_keeping keeping = git_keeping_of(inside);
    if (keeping != GIT_KEEP_FOR_GIT || !call->is_by_git)
        return keeping == GIT_KEEP_TEMPORARY;
    /* A rule that names something inside the git directory is meant as it is written. */
    AUTO_FREE char *git_dir = must(strndup(file->path, (size_t)(inside - file->path)));
    return verdict_deny_delete_rule(call->policy, git_dir) == rule;
}

bool verdict_history_holds(const struct policy *policy, const struct file_facts *file)
{
    if (!S_ISREG(file->type) || !strcasestr(file->path, ".git/"))
        return false;
    const struct rule *rule = verdict_deny_delete_rule(policy, file->path);
    const char *inside = rule ? inside_git_dir(file->path, rule) : NULL;
    return inside && git_keeping_of(inside) == GIT_KEEP_OBJECT;
}
