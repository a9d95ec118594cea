#include "policy/git/history.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/keys.h"
#include "policy/names/protected.h"

enum {
    MIN_OBJECT_DIGITS = 38,
};

/* Also of submodules and of git-lfs. Git gathers what it receives in a tmp_objdir-* at first. */
static bool holds_objects(const char *path, const char *name)
{
    if (!strstr(path, "/objects/") || strstr(path, "/objects/tmp_objdir-"))
        return false;
    size_t digits = strspn(name, "0123456789abcdef");
    if (digits >= MIN_OBJECT_DIGITS && !name[digits])
        return true;
    return strstr(path, "/objects/pack/") && !text_starts_with(name, ".tmp-") &&
           git_is_listed(strrchr(name, '.') ?: "",
                         GIT_WORDS(".pack", ".idx", ".promisor", ".mtimes"));
}

enum git_keeping git_keeping_of(const char *inside)
{
    AUTO_BUFFER struct buffer folded = {0};
    protected_fold(&folded, inside, strlen(inside));
    const char *path = buffer_text(&folded), *name = path_last_name(path);
    if (holds_objects(path, name))
        return GIT_KEEP_OBJECT;
    if (git_is_listed(path, GIT_WORDS("/head", "/config", "/objects", "/refs", "/packed-refs",
                                      "/logs/head")) ||
        text_ends_with(path, "/objects/info/alternates"))
        return GIT_KEEP_NAME;
    if (text_ends_with(name, ".lock") || text_starts_with(path, "/lfs/tmp/") ||
        (text_starts_with(name, "tmp_") && strstr(path, "/objects/")) ||
        (name[0] == '.' && text_ends_with(name, ".swp")))
        return GIT_KEEP_TEMPORARY;
    return GIT_KEEP_FOR_GIT;
}
