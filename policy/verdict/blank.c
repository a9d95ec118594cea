#include "policy/verdict/blank.h"

#include "policy/git/program.h"

struct verdict verdict_blank(const struct policy *policy, struct verdict verdict,
                             const struct file_facts *file, const char *exe)
{
    if (!verdict_is_blank(verdict))
        return verdict;
    if (S_ISDIR(file->type))
        return policy_check_path(policy, ACCESS_LIST, file->path);
    /* Password managers serve .env through a FIFO. Git would commit the file as empty. */
    verdict.allow = (S_ISREG(file->type) || S_ISFIFO(file->type)) && !git_program_is_git(exe);
    return verdict;
}
