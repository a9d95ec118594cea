/*
 * No process ever joins or leaves the run, so each is looked at once. A new process that reuses an
 * id has another inode number in /proc, and is told from the remembered one by that.
 */
#include "supervisor/limits/process_list.h"

#include "supervisor/core/status.h"
#include "supervisor/core/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    NO_INODE = 1, /* what procfs lists when it could not make one */
    MAX_FILE_SIZE = 256 << 20,
};

struct listed_process {
    ino_t inode;
    bool is_member;
};

int proc_read(const struct session *session, pid_t pid, const char *name, struct buffer *text)
{
    char path[NAME_MAX];
    (void)snprintf(path, sizeof(path), "%d/%s", pid, name);
    buffer_truncate(text, 0);
    AUTO_FD int fd = errno_of(openat(session->host->proc_fd, path, O_RDONLY | O_CLOEXEC));
    int error = fd < 0 ? fd : buffer_read_fd(text, fd, MAX_FILE_SIZE);
    return error == -ENOENT ? -ESRCH : error;
}

const char *proc_stat_field(const struct buffer *stat, int number)
{
    const char *at = strrchr(buffer_text(stat), ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

DIR *proc_list(const struct session *session, const char *format, ...)
{
    AUTO_BUFFER struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&path, format, arguments);
    va_end(arguments);
    AUTO_FD int fd =
        openat(session->host->proc_fd, buffer_text(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* fdopendir calls fstat, which fails on "12/fd" if that process has just been reaped. */
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        take_fd(&fd);
    return listing;
}

static bool read_if_live(const struct session *session, pid_t task, struct buffer *status)
{
    return proc_read(session, task, "status", status) == 0 &&
           status_field(buffer_text(status), "VmSize");
}

pid_t proc_read_live_task(const struct session *session, pid_t pid, struct buffer *status)
{
    if (read_if_live(session, pid, status))
        return pid;
    AUTO_DIR DIR *tasks = proc_list(session, "%d/task", pid);
    for (const struct dirent *item; tasks && (item = readdir(tasks));) {
        pid_t task = (pid_t)strtol(item->d_name, NULL, 10);
        if (task > 0 && read_if_live(session, task, status))
            return task;
    }
    return 0;
}

static int is_member(const struct session *session, const struct map *listed, pid_t pid)
{
    struct process_status status;
    int error = status_read(session->host->proc_fd, pid, &status);
    if (error < 0)
        return error == -EACCES || error == -EPERM ? 0 : error; /* hidepid, and another user's */
    if (tree_is_own(session, &status))
        return 0;
    if (status.parent == session->supervisor)
        return 1;
    const struct listed_process *parent = map_find(listed, &status.parent, sizeof(status.parent));
    if (parent && (parent->is_member || !session->starter))
        return parent->is_member;
    return tree_contains(session, pid);
}

static int count(struct process_list *processes, const struct session *session, struct map *listed,
                 const struct dirent *item)
{
    pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
    if (pid <= 0)
        return 0;
    const struct listed_process *before = map_find(&processes->known, &pid, sizeof(pid));
    struct listed_process now;
    if (before && before->inode == item->d_ino && item->d_ino != NO_INODE) {
        now = *before;
    } else {
        int result = is_member(session, listed, pid);
        if (result < 0)
            return result == -ESRCH ? 0 : result;
        now = (struct listed_process){item->d_ino, result};
    }
    *(struct listed_process *)map_insert(listed, &pid, sizeof(pid), sizeof(now)) = now;
    if (now.is_member)
        *ARRAY_ADD(processes->members) = pid;
    return 0;
}

int process_list_update(struct process_list *processes, const struct session *session)
{
    /* The supervisor adopts orphans, so without a child of its own the run has no process. */
    siginfo_t child;
    processes->members.count = 0;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 && errno == ECHILD)
        return 0;
    AUTO_DIR DIR *proc = proc_list(session, ".");
    if (!proc)
        return last_error();
    struct map listed = {0};
    int error = 0;
    for (const struct dirent *item; error == 0 && (item = readdir(proc));)
        error = count(processes, session, &listed, item);
    map_clear(&processes->known);
    processes->known = listed;
    return error;
}
