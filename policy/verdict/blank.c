#include "policy/verdict/blank.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

/* The name is enough: a git in disguise gets only the empty file. */
static bool is_git(const char *exe)
{
    const char *name = exe && strchr(exe, '/') ? path_last_name(exe) : "";
    return strcmp(name, "git") == 0 || text_starts_with(name, "git-");
}

struct verdict verdict_blank(const struct policy *policy, struct verdict verdict,
                             const struct file_facts *file, const char *exe)
{
    if (!verdict_is_blank(verdict))
        return verdict;
    if (S_ISDIR(file->type))
        return policy_check_path(policy, ACCESS_LIST, file->path);
    /* Password managers serve .env through a FIFO. Git would commit the file as empty. */
    verdict.allow = (S_ISREG(file->type) || S_ISFIFO(file->type)) && !is_git(exe);
    return verdict;
}
