#include "supervisor/undo/guarded.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/names/protected.h"

#include <fcntl.h>

enum {
    MIN_OBJECT_DIGITS = 38,
};

bool guarded_is_git_object(const char *path)
{
    const char *name = path_last_name(path);
    size_t digits = strspn(name, "0123456789abcdef");
    return strstr(path, "/objects/") && !protected_next(path, NULL, &(struct protected_match){0}) &&
           ((digits >= MIN_OBJECT_DIGITS && !name[digits]) ||
            (text_starts_with(name, "pack-") && text_ends_with(name, ".pack")));
}

bool guarded_path(const char *path, const char *home)
{
    if (protected_next(path, home, &(struct protected_match){0}))
        return true;
    for (const char *slash = path; *slash; slash = strchrnul(slash + 1, '/'))
        if (protected_folds_to(slash + 1, strcspn(slash + 1, "/"), ".git"))
            return !guarded_is_git_object(path);
    return false;
}

bool guarded_place(int folder, const char *path, const char *home)
{
    return guarded_path(path, home) || faccessat(folder, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}
