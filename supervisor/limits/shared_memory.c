#include "supervisor/limits/shared_memory.h"

#include "policy/base/text.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/scan.h"
#include "supervisor/limits/process_list.h"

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

static void add_file(struct shared_memory *shared, const struct stat *status)
{
    struct identity key = identity_of(status);
    if (!S_ISREG(status->st_mode) || !status->st_blocks ||
        map_find(&shared->files, &key, sizeof(key)))
        return;
    map_insert(&shared->files, &key, sizeof(key), 0);
    shared->bytes += status->st_blocks * S_BLKSIZE;
}

/* A folder that cannot be entered would end the scan. */
static int add_item(const struct scan_item *item, void *shared)
{
    struct stat status;
    if (item->type == DT_DIR)
        return faccessat(item->parent, item->name, R_OK | X_OK, AT_EACCESS) < 0 ? SCAN_SKIP : 0;
    if (fstatat(item->parent, item->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        add_file(shared, &status);
    return 0;
}

static void add_tree(struct shared_memory *shared, const char *path, const struct identity *made)
{
    struct stat status;
    if (lstat(path, &status) < 0 || (made && !identity_is(*made, &status)) ||
        S_ISLNK(status.st_mode) || !is_in_memory(path))
        return;
    add_file(shared, &status);
    if (S_ISDIR(status.st_mode))
        (void)scan_tree(AT_FDCWD, path, add_item, shared);
}

/* Copied, so that the lock is not held while the trees are scanned. */
static void copy_scratch(struct scratch_entries *scratch, struct map *copy)
{
    LOCKED(&scratch->lock);
    MAP_FOREACH(made, &scratch->made)
        memcpy(map_insert(copy, made.key, made.key_size, sizeof(struct identity)), made.value,
               sizeof(struct identity));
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
    AUTO_MAP struct map made = {0};
    copy_scratch(&session->files->scratch, &made);
    MAP_FOREACH(entry, &made)
        add_tree(shared, entry.key, entry.value);
    add_tree(shared, session->tmpdir, NULL);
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
    return map_find(&shared->files, &key, sizeof(key)) ||
           text_starts_with(at + strspn(at, " "), "/SYSV");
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
