#include "tools/main/control_fd.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/identity.h"

#include <fcntl.h>

static bool is_shared_with_run(const struct stat *control, const struct run_options *options)
{
    for (size_t i = 0; i <= STDERR_FILENO + options->command.kept_fd_count; i++) {
        int fd = i <= STDERR_FILENO ? (int)i : options->command.kept_fds[i - STDERR_FILENO - 1];
        struct stat status;
        if (fstat(fd, &status) == 0 && identity_is(identity_of(&status), control))
            return true;
    }
    return false;
}

/* Denies writes. A FIFO is unreadable too, or the run could consume a line that restricts it. */
static int protect_file(int fd, const struct stat *status, struct policy_builder *builder)
{
    AUTO_FREE char *link = text_format("/proc/self/fd/%d", fd);
    AUTO_FREE char *path = realpath(link, NULL);
    int error = path ? policy_add_literal(builder, RULE_DENY_WRITE, path, "--control-fd") : 0;
    if (error == 0 && path && S_ISFIFO(status->st_mode))
        error = policy_add_literal(builder, RULE_SECRET, path, "--control-fd");
    if (error < 0)
        complain("%s", policy_builder_error(builder));
    return error;
}

int control_fd_add(int fd, bool talks, struct run_options *options, struct policy_builder *builder)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status) < 0 || (flags & O_ACCMODE) == O_WRONLY) {
        complain("--control-fd %d: that descriptor is not open for reading", fd);
        return -EBADF;
    }
    if (options->session.name && !S_ISSOCK(status.st_mode)) {
        complain("--control-fd %d: in a session it must be a socket", fd);
        return -ENOTSOCK;
    }
    /* A device such as /dev/null delivers no lines, so it needs no channel and no protection. */
    if (S_ISCHR(status.st_mode) && !isatty(fd))
        return 0;
    if (is_shared_with_run(&status, options)) {
        complain("--control-fd %d: the run would have that file open too, and could lift its "
                 "own limits; use a descriptor of its own",
                 fd);
        return -EINVAL;
    }
    talks = talks && S_ISSOCK(status.st_mode);
    options->session.channels[options->session.channel_count++] =
        (struct run_channel){fd, talks, talks};
    return options->session.name ? 0 : protect_file(fd, &status, builder);
}
