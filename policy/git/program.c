#include "policy/git/program.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

bool git_program_is_git(const char *exe)
{
    const char *name = exe && strchr(exe, '/') ? path_last_name(exe) : "";
    return strcmp(name, "git") == 0 || text_starts_with(name, "git-");
}
