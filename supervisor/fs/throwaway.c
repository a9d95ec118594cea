#include "supervisor/fs/throwaway.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/fs/scan.h"
#include "supervisor/fs/tmpdir.h"

#include <fcntl.h>
#include <sys/stat.h>

struct search {
    const struct policy *policy;
    const struct rule *rule;
    bool removes; /* else it only looks for something that would be lost */
};

bool throwaway_is_used(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++)
        if (policy_rule(policy, i)->is_throwaway)
            return true;
    return false;
}

static const struct rule *rule_at(const struct policy *policy, const char *path)
{
    return policy_check_path(policy, ACCESS_WRITE, path).rule;
}

static int refuse(const struct search *search, const char *path, const char *why)
{
    complain("%s: cannot use \"%s\" as a throwaway place: %s %s", search->rule->source,
             search->rule->text, path, why);
    return -EINVAL;
}

static int stop_at_first(const struct scan_item *item, void *context)
{
    (void)item, (void)context;
    return -ENOTEMPTY;
}

static int take_place(const struct search *search, const char *path, const struct stat *status)
{
    if (search->removes) {
        if (status->st_uid == geteuid() || !search->rule->is_glob)
            tmpdir_remove(path);
        return 0;
    }
    if (S_ISDIR(status->st_mode) && scan_tree(AT_FDCWD, path, stop_at_first, NULL) == 0)
        return 0;
    return refuse(search, path,
                  "already holds something, which would be deleted; remove it or name another");
}

static int visit(const struct search *search, const char *path, const char *rest, int levels);

static int visit_entries(const struct search *search, const char *folder, int levels)
{
    AUTO_DIR DIR *listing = opendir(*folder ? folder : "/");
    int error = 0;
    for (const struct dirent *item; listing && error == 0 && (item = readdir(listing));) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        AUTO_FREE char *path = text_format("%s/%s", folder, item->d_name);
        error = visit(search, path, "", levels - 1);
    }
    if (listing || faccessat(AT_FDCWD, *folder ? folder : "/", X_OK, AT_EACCESS) < 0)
        return error;
    /* The run can reach what is in such a folder, but we cannot tell whether the rule covers it. */
    if (!search->removes)
        return refuse(search, folder, "cannot be listed");
    complain("cannot look for throwaway places in %s: it cannot be listed", folder);
    return 0;
}

/*
 * Goes from `path` down the names in `rest`, and from there through `levels` levels of all names.
 * It follows no symlink. The run may have taken our rights to a folder, so removal borrows them.
 */
static int visit(const struct search *search, const char *path, const char *rest, int levels)
{
    struct stat status;
    if (lstat(*path ? path : "/", &status) < 0) {
        if (errno == ENAMETOOLONG)
            complain("cannot look for throwaway places in %.200s...: the path is too long", path);
        return errno == ENAMETOOLONG && !search->removes ? -EINVAL : 0;
    }
    const struct rule *rule = rule_at(search->policy, *path ? path : "/");
    if (rule->kind == RULE_PRIVATE)
        return rule->is_throwaway ? take_place(search, path, &status) : 0;
    if (!S_ISDIR(status.st_mode) || (!*rest && levels == 0))
        return 0;
    bool is_closed = status.st_uid == geteuid() && (status.st_mode & S_IRWXU) != S_IRWXU;
    if (is_closed && !search->removes && !(status.st_mode & S_IXUSR))
        return refuse(search, path, "cannot be searched");
    bool borrows = is_closed && search->removes && chmod(path, status.st_mode | S_IRWXU) == 0;
    int length = *rest ? (int)strcspn(rest + 1, "/") + 1 : 0;
    AUTO_FREE char *next = text_format("%s%.*s", path, length, rest);
    int error =
        *rest ? visit(search, next, rest + length, levels) : visit_entries(search, path, levels);
    if (borrows)
        (void)chmod(path, status.st_mode & ALLPERMS);
    return error;
}

/* How far below its literal start a rule can match. */
static int levels_of(const struct rule *rule)
{
    if (!rule->is_glob)
        return 0;
    if (strstr(rule->text, "**"))
        return PATH_MAX;
    int levels = 1;
    for (const char *at = strpbrk(rule->text, "*?["); at && (at = strchr(at, '/')); at++)
        levels++;
    return levels;
}

static int search_places(const struct search *search)
{
    const char *start = search->rule->path;
    return visit(search, "", start[1] ? start : "", levels_of(search->rule));
}

int throwaway_check(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct search search = {policy, policy_rule(policy, i)};
        const char *path = search.rule->path;
        if (!search.rule->is_throwaway)
            continue;
        if (rule_at(policy, policy_cwd(policy))->is_throwaway)
            return refuse(&search, policy_cwd(policy), "is the working directory");
        if (strcasestr(path, "/.git/") || strcasecmp(path_last_name(path), ".git") == 0)
            return refuse(&search, path, "is part of a git directory");
        if (!search.rule->is_glob && rule_at(policy, path)->kind != RULE_PRIVATE)
            return refuse(&search, path, "lies under a deny, or behind a symlink");
        if (search_places(&search) < 0)
            return -EINVAL;
    }
    return 0;
}

void throwaway_remove(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++)
        if (policy_rule(policy, i)->is_throwaway)
            (void)search_places(&(struct search){policy, policy_rule(policy, i), true});
}
