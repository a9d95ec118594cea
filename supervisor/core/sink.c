#include "supervisor/core/sink.h"

#include "policy/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

int sink_named_fd(const char *path)
{
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (!text_starts_with(path, "/dev/fd/") && !text_starts_with(path, "/proc/self/fd/"))
        return -1;
    const char *digits = strstr(path, "/fd/") + strlen("/fd/");
    char *end = NULL;
    long fd = strtol(digits, &end, 10);
    return isdigit((unsigned char)*digits) && !*end && fd <= INT_MAX ? (int)fd : -1;
}

int sink_duplicate(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    return errno_of(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

int sink_open(const char *path, mode_t mode)
{
    struct stat status;
    int fd = sink_named_fd(path);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
        return sink_duplicate(fd);
    return errno_of(open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, mode));
}

int sink_write(int fd, const struct buffer *bytes)
{
    for (size_t done = 0; done < bytes->length;) {
        ssize_t count = write(fd, bytes->data + done, bytes->length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return last_error();
    }
    return 0;
}

int sink_check_contents(const char *path, const char *start)
{
    AUTO_FREE char *first = must(calloc(strlen(start) + 1, 1));
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, first, strlen(start));
    if (count < 0)
        return last_error();
    return count == 0 || strcmp(first, start) == 0 ? 0 : -EEXIST;
}
