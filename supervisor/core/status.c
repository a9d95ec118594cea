#include "supervisor/core/status.h"

#include "policy/base/buffer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define IGNORED_BY_DEFAULT \
    (1U << (SIGCHLD - 1) | 1U << (SIGCONT - 1) | 1U << (SIGURG - 1) | 1U << (SIGWINCH - 1))

enum {
    USUAL_SIZE = 4096,
    MAX_SIZE = 1 << 20, /* the list of groups can be long */
};

/* The process's name comes first, with its newlines escaped, so it cannot pose as a field. */
const char *status_field(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = strstr(text, name); at; at = strstr(at + 1, name))
        if (at > text && at[-1] == '\n' && at[length] == ':')
            return at + length + 1 + strspn(at + length + 1, " \t");
    return NULL;
}

static uint64_t number(const char *text, const char *name, int base)
{
    const char *value = status_field(text, name);
    return value ? strtoull(value, NULL, base) : 0;
}

static int parse(const char *text, struct process_status *status)
{
    const char *state = status_field(text, "State");
    if (!state)
        return -ESRCH;
    *status = (struct process_status){
        .state = *state,
        .pid = (pid_t)number(text, "Tgid", 10),
        .parent = (pid_t)number(text, "PPid", 10),
        .umask = (mode_t)number(text, "Umask", 8),
        .threads = (unsigned)number(text, "Threads", 10),
        .filters = (unsigned)number(text, "Seccomp_filters", 10),
        .fd_slots = number(text, "FDSize", 10),
        .pending = number(text, "SigPnd", 16) | number(text, "ShdPnd", 16),
        .blocked = number(text, "SigBlk", 16),
        .caught = number(text, "SigCgt", 16),
        .ignored = number(text, "SigIgn", 16) | (IGNORED_BY_DEFAULT & ~number(text, "SigCgt", 16)),
    };
    const char *name = text + strlen("Name:\t");
    (void)snprintf(status->name, sizeof(status->name), "%.*s", (int)strcspn(name, "\n"), name);
    return 0;
}

static int read_open_file(int fd, struct process_status *status)
{
    char text[USUAL_SIZE];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    if (length < 0)
        return last_error();
    text[length] = '\0';
    if ((size_t)length < sizeof(text) - 1)
        return parse(text, status);

    AUTO_BUFFER struct buffer whole = {0};
    int error = errno_of(lseek(fd, 0, SEEK_SET)) ?: buffer_read_fd(&whole, fd, MAX_SIZE);
    return error < 0 ? error : parse(buffer_text(&whole), status);
}

int status_read_again(int proc_fd, pid_t pid, struct status_file *file,
                      struct process_status *status)
{
    /* The file stays with its process, so it fails if the id has passed to another. */
    if (pid && file->pid == pid && read_open_file(file->fd, status) == 0)
        return 0;
    status_close(file);
    char name[sizeof("-2147483647/status")];
    (void)snprintf(name, sizeof(name), "%d/status", pid);
    int fd = openat(proc_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : last_error();
    *file = (struct status_file){pid, fd};
    return read_open_file(fd, status);
}

void status_close(struct status_file *file)
{
    if (file->pid)
        close(file->fd);
    file->pid = 0;
}

int status_read(int proc_fd, pid_t pid, struct process_status *status)
{
    CLEANUP(status_close) struct status_file file = {0};
    return status_read_again(proc_fd, pid, &file, status);
}
