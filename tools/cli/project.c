/*
 * Only the place of the nearest .git counts, and never what is in it: a run can write that, so
 * asking git would let one run choose the next one's project.
 */
#include "tools/cli/project.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/policy.h"
#include "supervisor/fs/ledger.h"
#include "tools/cli/folders.h"

#include <fcntl.h>
#include <pwd.h>

/* A folder such as ~/.config is no project either, even if it is a repository of dotfiles. */
static bool holds_home(const char *top, const char *home)
{
    AUTO_FREE char *real = home ? realpath(home, NULL) : NULL;
    if (!real)
        return false;
    AUTO_FREE char *dot_folder = text_format("%s/.%s", real, path_last_name(top) + 1);
    return path_is_within(real, top) ||
           (strcmp(top, dot_folder) == 0 && policy_touches_credentials(top, real));
}

/* Why a folder with this .git cannot be the project, or NULL. */
static const char *find_objection(const char *top, const struct stat *git)
{
    struct stat status;
    if (holds_home(top, folders_home()))
        return "it holds the home directory or its settings";
    const struct passwd *user = getpwuid(getuid());
    if (user && holds_home(top, user->pw_dir))
        return "it holds the home directory or its settings";
    if (stat(top, &status) < 0 || (status.st_mode & S_ISVTX))
        return "it is a shared folder";
    if (git->st_uid != getuid() && git->st_uid != status.st_uid)
        return "its .git belongs to another user";
    return NULL;
}

static char *find_change_by_run(const char *state, const char *folder)
{
    struct ledger_record record = {LEDGER_REPOSITORY, .path = folder};
    return ledger_identify(AT_FDCWD, folder, &record.file) < 0 ? NULL : ledger_find(state, &record);
}

char *project_find(const char *folder, bool warns)
{
    AUTO_FREE char *state = folders_state();
    AUTO_BUFFER struct buffer top = {0};
    for (buffer_add(&top, folder); top.length > 1; path_pop(&top)) {
        AUTO_FREE char *git = text_format("%s/.git", top.data);
        AUTO_FREE char *record = find_change_by_run(state, top.data);
        struct stat status = {0};
        if (lstat(git, &status) < 0 && errno == ENOENT && !record)
            continue;
        if (strcmp(top.data, folder) == 0)
            break;
        const char *objection = find_objection(top.data, &status);
        if (!record && !objection)
            return buffer_take(&top);
        if (warns && objection && status.st_mode)
            complain("warning: the project is the working directory and not %s, since %s", top.data,
                     objection);
        else if (warns && record)
            complain("warning: the project is the working directory, since a run made or removed "
                     "%s; if you meant it to, delete %s",
                     git, record);
        break;
    }
    return copy_string(folder);
}
