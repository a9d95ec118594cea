#include "supervisor/report/result_path.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    MAX_LINKS = 40, /* as in the kernel */
};

/* A run that could read a FIFO could take the result out of it. */
int result_path_protect(const char *path, struct policy_builder *builder)
{
    struct stat file;
    if (!path)
        return 0;
    int error = policy_add_literal(builder, RULE_DENY_WRITE, path, "--result");
    if (error == 0 && stat(path, &file) == 0 && S_ISFIFO(file.st_mode))
        error = policy_add_literal(builder, RULE_SECRET, path, "--result");
    return error;
}

static bool is_writable(const struct policy *policy, const char *path)
{
    return policy_check_path(policy, ACCESS_WRITE, *path ? path : "/").allow;
}

/*
 * Resolves `path` into `at`. Stops and returns true at a name that the rules for the file do not
 * pin, and that the run could replace: a symlink, or a folder that ".." leaves again.
 */
static bool meets_loose_name(const struct policy *policy, const char *path, struct buffer *at)
{
    AUTO_FREE char *whole = copy_string(path);
    int links = 0;
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
        size_t length = at->length;
        char target[PATH_MAX] = "";
        if (strcmp(name, "..") == 0 && length) {
            if (is_writable(policy, at->data) && !path_is_within(policy_cwd(policy), at->data))
                return true;
            buffer_truncate(at, (size_t)(strrchr(at->data, '/') - at->data));
        }
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        buffer_format(at, "/%s", name);
        if (readlink(at->data, target, sizeof(target) - 1) < 0)
            continue;
        if (is_writable(policy, at->data) || ++links > MAX_LINKS)
            return true;
        buffer_truncate(at, target[0] == '/' ? 0 : length);
        char *followed = text_format("%s/%s", target, rest ?: "");
        free(whole);
        rest = whole = followed;
    }
    return false;
}

int result_path_check(const char *path, const struct policy *policy, struct buffer *why)
{
    AUTO_BUFFER struct buffer at = {0};
    if (!path || !meets_loose_name(policy, path, &at))
        return 0;
    AUTO_FREE char *resolved = realpath(path, NULL);
    buffer_format(why, "the run could replace %s, on the way to the result; name %s instead",
                  at.data, resolved ?: "another file");
    return -EINVAL;
}
