#include "supervisor/limits/shared_memory.h"

#include "policy/base/text.h"
#include "supervisor/limits/process_list.h"
#include "supervisor/limits/space.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* The columns of /proc/sysvipc/shm. */
enum {
    SEGMENT_CREATOR = 4,
    SEGMENT_RESIDENT = 14,
    SEGMENT_SWAPPED = 15,
    SEGMENT_COLUMNS,
};

void shared_memory_free(struct shared_memory *shared)
{
    map_clear(&shared->files);
}

static bool is_in_memory(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC;
}

static bool has_file(const struct shared_memory *shared, struct identity file)
{
    return map_find(&shared->files, &file, sizeof(file)) ||
           (shared->space && space_is_in_memory(shared->space, file));
}

static void add_file(struct shared_memory *shared, const struct stat *status)
{
    struct identity key = identity_of(status);
    if (!S_ISREG(status->st_mode) || !status->st_blocks || has_file(shared, key))
        return;
    map_insert(&shared->files, &key, sizeof(key), 0);
    shared->bytes += status->st_blocks * S_BLKSIZE;
}

/* The supervisor makes each segment for the run, and so is listed as its creator. */
static void add_segments(struct shared_memory *shared, const struct session *session)
{
    AUTO_BUFFER struct buffer text = {0};
    if (proc_read(session, session->supervisor, "../sysvipc/shm", &text) < 0)
        return;
    for (char *at = strchr(buffer_text(&text), '\n'); at && at[1]; at = strchr(at, '\n')) {
        int64_t columns[SEGMENT_COLUMNS];
        at++;
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            columns[i] = strtoll(at, &at, 10);
        if (columns[SEGMENT_CREATOR] == session->supervisor)
            shared->bytes += columns[SEGMENT_RESIDENT] + columns[SEGMENT_SWAPPED];
    }
}

void shared_memory_add_named(struct shared_memory *shared, const struct session *session)
{
    if (shared->space)
        shared->bytes += space_in_memory(shared->space);
    add_segments(shared, session);
}

void shared_memory_add_open(struct shared_memory *shared, const struct session *session, pid_t pid)
{
    AUTO_DIR DIR *fds = proc_list(session, "%d/fd", pid);
    for (const struct dirent *item; fds && (item = readdir(fds));) {
        /* Reading the link first keeps this thread out of most file systems that could stall it. */
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(fds), item->d_name, target, sizeof(target) - 1);
        target[length < 0 ? 0 : length] = '\0';
        if (!text_ends_with(target, " (deleted)"))
            continue;
        AUTO_FD int file = openat(dirfd(fds), item->d_name, O_PATH | O_CLOEXEC);
        char link[FD_PATH_SIZE];
        struct stat status;
        if (file >= 0 && is_in_memory(fd_path(file, link)) && fstat(file, &status) == 0)
            add_file(shared, &status);
    }
}

/* A heading reads "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". */
static bool is_counted(const struct shared_memory *shared, const char *heading)
{
    const char *permissions = strchr(heading, ' ');
    if (!permissions || strnlen(permissions, sizeof(" rw-s")) < sizeof(" rw-s") ||
        permissions[4] != 's')
        return false;
    char *at;
    (void)strtoull(permissions + strlen(" rw-s"), &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    unsigned minor = (unsigned)strtoul(at + (*at == ':'), &at, 16);
    struct identity key = {makedev(major, minor), strtoull(at, &at, 10)};
    return has_file(shared, key) || text_starts_with(at + strspn(at, " "), "/SYSV");
}

int64_t shared_memory_mapped_by(const struct shared_memory *shared, const struct session *session,
                                pid_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!shared->bytes || proc_read(session, pid, "smaps", &text) < 0)
        return 0;
    int64_t bytes = 0;
    bool counts = false;
    char *rest = text.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (*line < 'A' || *line > 'Z')
            counts = is_counted(shared, line);
        else if (counts && text_starts_with(line, "Pss:"))
            bytes += strtoll(line + strlen("Pss:"), NULL, 10) * 1024;
    }
    return bytes;
}
