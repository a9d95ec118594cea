#include "supervisor/undo/kept_diff.h"

#include "policy/base/complain.h"
#include "supervisor/core/sink.h"

#include <sys/file.h>
#include <sys/stat.h>

static const char heading[] = "Changes by a scratch run\n";

/* The lock finds the audit log of this run, which is still empty. */
static int take_file(int fd, const char *path, struct policy_builder *builder)
{
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EBUSY;
    AUTO_FREE char *resolved = realpath(path, NULL);
    if (!resolved)
        return last_error();
    return sink_check_contents(path, heading) ?: errno_of(ftruncate(fd, 0)) ?: policy_add_literal(builder, RULE_DENY_WRITE, resolved, "--keep-diff");
}

/* The run chooses the diff's text, so it must not also choose where that goes. */
static bool is_link_to_file(const char *path)
{
    struct stat status;
    return sink_named_fd(path) < 0 && lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
           (stat(path, &status) < 0 || S_ISREG(status.st_mode));
}

int kept_diff_open(const char *path, struct policy_builder *builder)
{
    struct stat status;
    if (is_link_to_file(path)) {
        complain("--keep-diff: %s is a symlink, which a run could have made; remove it, or name "
                 "its target",
                 path);
        return -ELOOP;
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, heading);
    AUTO_FD int fd = sink_open(path, S_IRUSR | S_IWUSR);
    int error = fd < 0 ? fd : errno_of(fstat(fd, &status));
    if (error == 0 && S_ISREG(status.st_mode))
        error = take_file(fd, path, builder);
    if (error == 0 && (error = sink_write(fd, &text)) == 0)
        return take_fd(&fd);
    if (error == -EEXIST || error == -EBUSY)
        complain("--keep-diff: %s %s, so it was left alone; name another file", path,
                 error == -EBUSY ? "is in use" : "holds something other than a kept diff");
    else
        complain("--keep-diff: cannot write %s: %s", path, strerror(-error));
    return error;
}
