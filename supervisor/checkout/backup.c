#include "supervisor/checkout/backup.h"

#include "policy/base/arena.h"
#include "supervisor/checkout/own_change.h"
#include "supervisor/checkout/version.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/judge.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>
#include <sys/sendfile.h>

enum {
    MAX_NAMES = 1 << 20,
    MAX_LARGE_FILES = 256,
};

#define MAX_SPOOL_SIZE (INT64_C(4) << 30)

/* Enough of a status to notice that a name has been changed. It is zeroed for a missing name. */
struct mark {
    ino_t inode;
    struct timespec changed;
};

struct saved {
    mode_t mode; /* 0 if nothing was there */
    struct timespec modified;
    off_t offset, size; /* in the spool */
    int large;          /* a large file is held open, since git unlinks it; else -1 */
    int error;
    bool is_changed;
    enum admission admission;
    struct mark left; /* as git left it */
};

static struct mark mark_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 ? (struct mark){0}
                                    : (struct mark){status.st_ino, status.st_ctim};
}

static void saved_release(struct backup *backup, struct saved *saved)
{
    backup->large_count -= saved->large >= 0;
    scope_close(&saved->large);
}

void backup_free(struct backup *backup)
{
    MAP_FOREACH(pair, &backup->saved)
        saved_release(backup, pair.value);
    map_clear(&backup->saved);
    scope_close(&backup->spool);
    *backup = BACKUP_NONE;
}

static int save_bytes(struct backup *backup, const char *path, struct saved *saved)
{
    if (S_ISLNK(saved->mode)) {
        AUTO_FREE char *text = NULL;
        int error = tree_view_read_link(&(struct tree_view){0}, path, &text);
        if (error < 0)
            return error;
        saved->size = (off_t)strlen(text);
        return buffer_write_fd(&(struct buffer){text, strlen(text)}, backup->spool);
    }
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    if (saved->size <= VERSION_MAX_SIZE) {
        ssize_t count = sendfile(backup->spool, fd, NULL, (size_t)saved->size);
        return count == saved->size ? 0 : count < 0 ? last_error() : -ENOSPC;
    }
    if (backup->large_count == MAX_LARGE_FILES)
        return -EFBIG;
    backup->large_count++;
    saved->large = take_fd(&fd);
    return 0;
}

/* Whether a file is unreadable only as a hard link to a denied one. A copy of it would not be. */
static bool is_denied_link(struct call *call, const char *path, const struct stat *status)
{
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    return status->st_nlink > 1 &&
           policy_check_path(session_policy(call->session), ACCESS_READ, path).allow &&
           (own_find_entry(&entry, path) < 0 ||
            !judge_open(call->command, &entry, ACCESS_READ).allow);
}

static int save(struct backup *backup, struct call *call, const char *path, struct saved *saved)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : last_error();
    *saved = (struct saved){status.st_mode, status.st_mtim, backup->spool_size, status.st_size, -1};
    if (S_ISDIR(status.st_mode))
        return 0;
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return -EINVAL;
    if (is_denied_link(call, path, &status))
        return -EACCES;
    if (backup->spool_size > MAX_SPOOL_SIZE)
        return -EFBIG;
    if (backup->spool < 0)
        backup->spool = open(call->session->tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0);
    if (backup->spool < 0)
        return last_error();
    int error = save_bytes(backup, path, saved);
    backup->spool_size = lseek(backup->spool, 0, SEEK_CUR);
    return error;
}

void backup_before(struct backup *backup, struct call *call, const char *path)
{
    struct saved *saved = map_find(&backup->saved, path, strlen(path));
    if (saved ? saved->is_changed : backup->saved.count == MAX_NAMES)
        return;
    if (saved)
        saved_release(backup, saved);
    saved = map_insert(&backup->saved, path, strlen(path), sizeof(*saved));
    *saved = (struct saved){.large = -1};
    saved->error = save(backup, call, path, saved);
}

void backup_after(struct backup *backup, const char *path, enum admission admission)
{
    struct saved *saved = map_find(&backup->saved, path, strlen(path));
    backup->error = backup->error ?: saved ? saved->error : -EFBIG;
    if (!saved)
        return;
    /* Only the first change says under which guard the saved state stood. */
    if (!saved->is_changed && saved->large < 0)
        saved->admission = admission;
    saved->is_changed = true;
    if (saved->admission)
        saved->left = mark_of(path);
}

/* A guarded file that someone else has changed since is not ours to replace. */
static void check_admission(const char *path, struct saved *saved, const struct stat *now)
{
    struct mark mark = mark_of(path);
    if (!S_ISDIR(now->st_mode) && memcmp(&mark, &saved->left, sizeof(mark)) != 0)
        saved->admission = ADMIT_NOTHING;
}

static int clear_the_way(struct call *call, const char *path, struct saved *saved)
{
    struct stat now = {0};
    (void)lstat(path, &now);
    check_admission(path, saved, &now);
    if (!now.st_mode || (saved->mode && S_ISDIR(saved->mode) == S_ISDIR(now.st_mode)))
        return 0;
    int error = own_remove(call, path, saved->admission, !saved->mode);
    return error == -ENOTEMPTY && !saved->mode ? 0 : error; /* another program has used it */
}

static int put_back(const struct backup *backup, struct call *call, const char *path,
                    const struct saved *saved)
{
    struct own_file file = {saved->mode, NULL, saved->large, &saved->modified};
    AUTO_BUFFER struct buffer bytes = {0};
    if (!S_ISDIR(saved->mode) && saved->large < 0) {
        size_t size = (size_t)saved->size;
        bytes = (struct buffer){must(calloc(size + 1, 1)), size, size + 1};
        if (pread(backup->spool, bytes.data, size, saved->offset) != saved->size)
            return -EIO;
        file.bytes = &bytes;
    }
    int error = own_put(call, path, &file, saved->admission);
    return error == -EEXIST && S_ISDIR(saved->mode) ? 0 : error;
}

struct changed {
    const char *path;
    struct saved *saved;
};

int backup_restore(struct backup *backup, struct call *call)
{
    /* In the map's order, a folder comes before what it holds. */
    ARRAY(struct changed) list = {0};
    MAP_FOREACH(pair, &backup->saved) {
        struct saved *saved = pair.value;
        if (saved->is_changed && !saved->error)
            *ARRAY_ADD(list) = (struct changed){pair.key, saved};
    }
    int first = backup->error;
    for (size_t i = list.count; i-- > 0;) {
        int error = clear_the_way(call, list.items[i].path, list.items[i].saved);
        first = first ?: error;
    }
    for (size_t i = 0; i < list.count; i++) {
        const struct changed *item = &list.items[i];
        int error = item->saved->mode ? put_back(backup, call, item->path, item->saved) : 0;
        first = first ?: error;
    }
    free(list.items);
    return first;
}
