#include "supervisor/checkout/backup.h"

#include "policy/base/arena.h"
#include "policy/base/path.h"
#include "policy/base/sha256.h"
#include "policy/base/text.h"
#include "supervisor/checkout/git_process.h"
#include "supervisor/checkout/own_change.h"
#include "supervisor/checkout/version.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/judge.h"

#include <fcntl.h>
#include <sys/sendfile.h>

enum {
    MAX_NAMES = 1 << 20,
    MAX_LARGE_FILES = 256,
};

#define MAX_SPOOL_SIZE (INT64_C(4) << 30)

struct saved {
    mode_t mode; /* 0 if nothing was there */
    struct timespec modified;
    off_t offset, size; /* in the spool */
    int large;          /* a large file is held open, since git unlinks it; else -1 */
    int error;
    bool is_changed;
    enum admission admission;
    bool is_sealed;
    struct own_mark left; /* as git left it, once it is sealed */
    char *link_digest;    /* of a symlink's version, which covers what lies behind it; or NULL */
};

static void saved_release(struct backup *backup, struct saved *saved)
{
    backup->large_count -= saved->large >= 0;
    scope_close(&saved->large);
    free(TAKE(saved->link_digest));
}

void backup_free(struct backup *backup)
{
    MAP_FOREACH(pair, &backup->saved)
        saved_release(backup, pair.value);
    map_clear(&backup->saved);
    scope_close(&backup->spool);
    *backup = BACKUP_NONE;
}

static int save_bytes(struct backup *backup, int pin, struct saved *saved)
{
    if (S_ISLNK(saved->mode)) {
        AUTO_BUFFER struct buffer text = {0};
        int error = own_read_link(pin, &text);
        saved->size = (off_t)text.length;
        return error ?: buffer_write_fd(&text, backup->spool);
    }
    char link[FD_PATH_SIZE];
    AUTO_FD int fd = open(fd_path(pin, link), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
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

/*
 * Whether putting a file back could make a readable copy of an unreadable one. That is so for a
 * hard link to a denied file, and for git's own files, which the guard takes only by a rename.
 */
static bool would_be_exposed(struct call *call, const char *path, const struct stat *status)
{
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    if (!policy_check_path(session_policy(call->session), ACCESS_READ, path).allow)
        return git_path_is_internal(path);
    return status->st_nlink > 1 && (own_find_entry(&entry, path) < 0 ||
                                    !judge_open(call->command, &entry, ACCESS_READ).allow);
}

/* Takes a version over. `error` is that of reading it, and gives NULL. */
static char *digest_of(struct version *version, int error)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(buffer_text(&version->bytes), version->bytes.length, digest);
    version_free(version);
    return error < 0 ? NULL : copy_string(digest);
}

static int save(struct backup *backup, struct call *call, const char *path, struct saved *saved)
{
    struct stat status;
    AUTO_FD int pin = own_pin(path, &status);
    if (pin < 0)
        return pin == -ENOENT ? 0 : pin;
    *saved = (struct saved){status.st_mode, status.st_mtim, backup->spool_size, status.st_size, -1};
    if (S_ISDIR(status.st_mode))
        return 0;
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return -EINVAL;
    if (would_be_exposed(call, path, &status))
        return -EACCES;
    struct version link = {0};
    if (S_ISLNK(status.st_mode))
        saved->link_digest =
            digest_of(&link, version_read(&link, session_policy(call->session), path));
    if (backup->spool_size > MAX_SPOOL_SIZE)
        return -EFBIG;
    if (backup->spool < 0)
        backup->spool = open(call->session->tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0);
    if (backup->spool < 0)
        return last_error();
    int error = save_bytes(backup, pin, saved);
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
    saved->is_sealed = saved->admission;
    if (saved->is_sealed)
        saved->left = own_mark_of(path);
}

void backup_seal(struct backup *backup)
{
    MAP_FOREACH(pair, &backup->saved) {
        struct saved *saved = pair.value;
        if (saved->is_changed && !saved->is_sealed && !git_path_is_internal(pair.key)) {
            saved->is_sealed = true;
            saved->left = own_mark_of(pair.key);
        }
    }
}

void backup_distrust(struct backup *backup, const char *folder)
{
    MAP_FOREACH(pair, &backup->saved)
        if (path_is_within(pair.key, folder))
            ((struct saved *)pair.value)->admission = ADMIT_NOTHING;
}

static int clear_the_way(struct call *call, const char *path, struct saved *saved)
{
    struct stat now = {0};
    (void)lstat(path, &now);
    if (saved->is_sealed && !S_ISDIR(now.st_mode) && !own_mark_holds(saved->left, path)) {
        saved->admission = ADMIT_NOTHING;
        if (now.st_mode)
            return saved->error = -EBUSY;
    }
    if (!now.st_mode || (saved->mode && S_ISDIR(saved->mode) == S_ISDIR(now.st_mode)))
        return 0;
    int error = own_remove(call, path, saved->admission, !saved->mode);
    return error == -ENOTEMPTY && !saved->mode ? 0 : error; /* another program has used it */
}

/* While a link was gone, the guard may not have kept what lies behind it. */
static bool leads_to_the_same(struct call *call, const char *path, const struct saved *saved,
                              const char *text)
{
    struct version link = {0};
    AUTO_FREE char *digest =
        digest_of(&link, version_of_symlink(&link, session_policy(call->session), path, text));
    return digest && saved->link_digest && strcmp(digest, saved->link_digest) == 0;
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
    enum admission admission = saved->admission;
    if (admission && S_ISLNK(saved->mode) && !leads_to_the_same(call, path, saved, bytes.data))
        admission = ADMIT_NOTHING;
    int error = own_put(call, path, &file, admission);
    return error == -EEXIST && S_ISDIR(saved->mode) ? 0 : error;
}

struct changed {
    const char *path;
    struct saved *saved;
};

static bool is_stash(const char *path)
{
    return text_ends_with(path, "/refs/stash") || text_ends_with(path, "/autostash") ||
           text_ends_with(path, "/MERGE_AUTOSTASH");
}

static bool is_stash_or_its_folder(const char *path)
{
    return is_stash(path) || text_ends_with(path, "/rebase-merge") ||
           text_ends_with(path, "/rebase-apply");
}

static bool is_no_stash(const char *path)
{
    return !is_stash(path);
}

static int restore_some(struct backup *backup, struct call *call, bool (*chooses)(const char *))
{
    /* In the map's order, a folder comes before what it holds. */
    ARRAY(struct changed) list = {0};
    MAP_FOREACH(pair, &backup->saved) {
        struct saved *saved = pair.value;
        if (saved->is_changed && !saved->error && chooses(pair.key))
            *ARRAY_ADD(list) = (struct changed){pair.key, saved};
    }
    int first = 0;
    for (size_t i = list.count; i-- > 0;) {
        int error = clear_the_way(call, list.items[i].path, list.items[i].saved);
        first = first ?: error;
    }
    /* Symlinks come last, when what they lead to is back. */
    for (int links = 0; links <= 1; links++) {
        for (size_t i = 0; i < list.count; i++) {
            const struct saved *saved = list.items[i].saved;
            if (!saved->mode || saved->error || S_ISLNK(saved->mode) != links)
                continue;
            int error = put_back(backup, call, list.items[i].path, saved);
            first = first ?: error;
        }
    }
    free(list.items);
    return first;
}

int backup_restore(struct backup *backup, struct call *call)
{
    /* A stash may hold the only copy of a file that did not come back, so it then stays. */
    return restore_some(backup, call, is_no_stash) ?: backup->error ?: restore_some(backup, call, is_stash_or_its_folder);
}
