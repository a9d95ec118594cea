#include "supervisor/fs/procfs.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/core/status.h"
#include "supervisor/core/tree.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
    MAX_INFO_SIZE = 1 << 20, /* each lock on the file adds a line */
};

static const char mount_point[] = "/proc";

/* The id that `text` starts with as a whole component, or 0. */
static pid_t leading_id(const char *text, const char **rest)
{
    char *end;
    long id = strtol(text, &end, 10);
    if (id <= 0 || id > INT_MAX || (*end && *end != '/'))
        return 0;
    *rest = end;
    return (pid_t)id;
}

/*
 * The process or thread that a path is about, or 0. `rest` is then what follows its folder. In
 * /proc/A/task/B only B counts: that folder can be held open after A has ended and its id is
 * reused.
 */
static pid_t process_of(const char *path, const char **rest)
{
    static const char threads[] = "/task/";
    if (!path_is_within(path, mount_point) || !path[strlen(mount_point)])
        return 0;
    pid_t pid = leading_id(path + sizeof(mount_point), rest);
    if (!pid || !text_starts_with(*rest, threads))
        return pid;
    pid_t thread = leading_id(*rest + strlen(threads), rest);
    return thread ? thread : pid;
}

static bool is_supervisor(const struct session *session, pid_t thread)
{
    return tgkill(session->supervisor, thread, 0) == 0;
}

static bool is_listed(const char *name, const char *const *list)
{
    while (*list && strcmp(name, *list) != 0)
        list++;
    return *list;
}

int procfs_link_kind(struct call *call, const char *folder, const char *name, struct buffer *text)
{
    const char *rest;
    pid_t pid = process_of(folder, &rest);
    if (!path_is_within(folder, mount_point) || (pid && is_supervisor(call->session, pid)))
        return -EACCES;
    if (pid)
        return LINK_MAGIC;

    bool is_top = strcmp(folder, mount_point) == 0;
    if (is_top && strcmp(name, "self") == 0)
        buffer_format(text, "%d", call_pid(call));
    else if (is_top && strcmp(name, "thread-self") == 0)
        buffer_format(text, "%d/task/%d", call_pid(call), call->tid);
    return text->length ? LINK_TO_CALLER : LINK_PLAIN;
}

/* In a second mount of procfs, the path does not say whose file this is. */
static bool is_in_other_procfs(const struct entry *entry)
{
    struct statfs filesystem;
    if (major(entry->status.st_dev) != 0 || entry->status.st_size != 0 ||
        !S_ISREG(entry->status.st_mode) || path_is_within(entry->path, mount_point))
        return false;
    return fstatfs(entry->object >= 0 ? entry->object : entry->parent, &filesystem) < 0 ||
           filesystem.f_type == PROC_SUPER_MAGIC;
}

int procfs_check_open(const struct session *session, const struct entry *entry)
{
    static const char *const public[] = {
        "",        "/task",   "/stat",      "/statm",         "/status",   "/cmdline", "/comm",
        "/cgroup", "/limits", "/oom_score", "/oom_score_adj", "/loginuid", NULL,
    };
    const char *rest;
    pid_t pid = process_of(entry->path, &rest);
    if (pid)
        return is_supervisor(session, pid) && !is_listed(rest, public) ? -EACCES : 0;
    return entry->exists && is_in_other_procfs(entry) ? -EACCES : 0;
}

/* The number that the text of a file in fdinfo gives for `field`, or -1. */
static long long detail(const struct buffer *info, const char *field)
{
    const char *value = status_field(buffer_text(info), field);
    return value ? (long long)strtoull(value, NULL, 0) : -1;
}

bool procfs_holds_open(const char *info_path, int pin)
{
    AUTO_FREE char *own_path = text_format("/proc/self/fdinfo/%d", pin);
    AUTO_BUFFER struct buffer info = {0};
    AUTO_BUFFER struct buffer own = {0};
    buffer_add_char(&info, '\n');
    buffer_add_char(&own, '\n');
    (void)buffer_read_file(&info, AT_FDCWD, info_path, MAX_INFO_SIZE);
    (void)buffer_read_file(&own, AT_FDCWD, own_path, MAX_INFO_SIZE);
    return !(detail(&info, "flags") & O_PATH) && detail(&info, "ino") == detail(&own, "ino") &&
           detail(&info, "mnt_id") == detail(&own, "mnt_id");
}

bool procfs_is_of_process(const char *path)
{
    return process_of(path, &(const char *){0});
}

bool procfs_is_of_run(const struct session *session, const char *path)
{
    pid_t pid = process_of(path, &(const char *){0});
    return pid && tree_may_control(session, pid) == 1;
}

bool procfs_adjusts_process(const char *path)
{
    static const char *const adjustable[] = {
        "/comm",       "/mem",           "/oom_score_adj",   "/oom_adj",
        "/clear_refs", "/timerslack_ns", "/coredump_filter", NULL,
    };
    const char *rest;
    return process_of(path, &rest) && is_listed(rest, adjustable);
}
