#include "supervisor/undo/folder.h"

#include "policy/base/text.h"
#include "supervisor/undo/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

enum {
    LOCK_TRIES = 300,
    LOCK_PAUSE_MICROSECONDS = 10000,
    SECONDS_PER_DAY = 24 * 60 * 60,
};

static int open_folder(int parent, const char *name)
{
    return errno_of(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int make_folder(int parent, const char *name)
{
    if (mkdirat(parent, name, S_IRWXU) == 0)
        return errno_of(fchmodat(parent, name, S_IRWXU, 0));
    return errno == EEXIST ? 0 : last_error();
}

/* Makes the folders above the last name of `path`. */
static int make_parents(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        int error = access(copy, F_OK) == 0 ? 0 : make_folder(AT_FDCWD, copy);
        if (error < 0)
            return error;
    }
    return 0;
}

/* A run's folder is flat. The journal goes first, since a folder without one is ignored. */
static int discard(int folder, const char *run)
{
    int fd = open_folder(folder, run);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    (void)unlinkat(fd, JOURNAL_FILE, 0);
    for (const struct dirent *item; (item = readdir(listing));)
        (void)unlinkat(fd, item->d_name, 0);
    return errno_of(unlinkat(folder, run, AT_REMOVEDIR));
}

int undo_folder_discard(const struct undo_folder *folder, const char *run)
{
    return discard(folder->fd, run);
}

int undo_folder_promote(const struct undo_folder *folder)
{
    undo_folder_set_undone(folder, false);
    return discard(folder->fd, UNDO_FOLDER_LAST)
               ?: errno_of(renameat(folder->fd, UNDO_FOLDER_NEW, folder->fd, UNDO_FOLDER_LAST));
}

static bool lacks(int folder, const char *path)
{
    return faccessat(folder, path, F_OK, 0) < 0 && errno == ENOENT;
}

static int tidy(const struct undo_folder *folder)
{
    int error = lacks(folder->fd, UNDO_FOLDER_NEW "/" JOURNAL_FILE)
                    ? discard(folder->fd, UNDO_FOLDER_NEW)
                    : undo_folder_promote(folder);
    if (error == 0 && lacks(folder->fd, UNDO_FOLDER_LAST "/" JOURNAL_FILE))
        error = discard(folder->fd, UNDO_FOLDER_LAST);
    return error;
}

/* -EBUSY if it is held, or was removed by its last holder meanwhile. */
static int try_lock(const char *path, bool makes)
{
    int error = makes ? make_parents(path) ?: make_folder(AT_FDCWD, path) : 0;
    AUTO_FD int fd = error < 0 ? error : open_folder(AT_FDCWD, path);
    if (fd < 0)
        return fd == -ENOENT && makes ? -EAGAIN : fd;
    struct stat status;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0)
        return errno == EWOULDBLOCK ? -EBUSY : last_error();
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return -EPERM; /* whoever can write a journal chooses what an undo writes */
    return status.st_nlink ? take_fd(&fd) : -EBUSY;
}

int undo_folder_take(struct undo_folder *folder, const char *state, const char *cwd, bool makes)
{
    uint64_t key = record_hash(0, cwd, strlen(cwd));
    folder->path = text_format("%s/undo/%016" PRIx64, state, key);
    folder->marker = text_format("%s/undone/%016" PRIx64, state, key);
    int fd = try_lock(folder->path, makes);
    for (int i = 0; (fd == -EBUSY || fd == -EAGAIN) && i < LOCK_TRIES; i++) {
        (void)usleep(LOCK_PAUSE_MICROSECONDS);
        fd = try_lock(folder->path, makes);
    }
    if (fd < 0)
        return fd == -EAGAIN ? -ENOENT : fd;
    folder->fd = fd;
    return tidy(folder);
}

void undo_folder_release(struct undo_folder *folder)
{
    if (folder->fd >= 0 && rmdir(folder->path) == 0) {
        *strrchr(folder->path, '/') = '\0';
        (void)rmdir(folder->path);
    }
    scope_close(&folder->fd);
    free(folder->path);
    free(folder->marker);
    *folder = UNDO_FOLDER_NONE;
}

int undo_folder_open(const struct undo_folder *folder, const char *run)
{
    int error = strcmp(run, UNDO_FOLDER_NEW) == 0 ? make_folder(folder->fd, run) : 0;
    return error ?: open_folder(folder->fd, run);
}

bool undo_folder_was_undone(const struct undo_folder *folder)
{
    return access(folder->marker, F_OK) == 0;
}

void undo_folder_set_undone(const struct undo_folder *folder, bool is_undone)
{
    if (!is_undone)
        (void)unlink(folder->marker);
    else if (make_parents(folder->marker) == 0)
        (void)mknod(folder->marker, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

bool undo_folder_is_half_undone(int folder)
{
    static const char *const runs[] = {UNDO_FOLDER_LAST, UNDO_FOLDER_NEW};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
        AUTO_FD int run = open_folder(folder, runs[i]);
        if (run >= 0 && journal_open(&journal, run) == 0 && journal.is_undoing)
            return true;
    }
    return false;
}

static void remove_undo_folder(int store, const char *name)
{
    AUTO_FD int fd = open_folder(store, name);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && !undo_folder_is_half_undone(fd) &&
        discard(fd, UNDO_FOLDER_NEW) == 0 && discard(fd, UNDO_FOLDER_LAST) == 0)
        (void)unlinkat(store, name, AT_REMOVEDIR);
}

static void remove_marker(int folder, const char *name)
{
    (void)unlinkat(folder, name, 0);
}

struct aged {
    struct timespec time;
    char name[NAME_MAX + 1];
};

static int newest_first(const void *one, const void *other)
{
    uint64_t a = time_as_number(((const struct aged *)one)->time);
    uint64_t b = time_as_number(((const struct aged *)other)->time);
    return (a < b) - (a > b);
}

static void prune_beside(const char *path, void (*remove_one)(int folder, const char *name))
{
    AUTO_FREE char *folder = must(strndup(path, (size_t)(strrchr(path, '/') - path)));
    AUTO_DIR DIR *listing = opendir(folder);
    ARRAY(struct aged) all = {0};
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        struct stat status;
        if (item->d_name[0] == '.' ||
            fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        struct aged *aged = ARRAY_ADD(all);
        aged->time = status.st_mtim;
        (void)snprintf(aged->name, sizeof(aged->name), "%s", item->d_name);
    }
    if (all.count)
        qsort(all.items, all.count, sizeof(*all.items), newest_first);
    time_t oldest = time(NULL) - (time_t)UNDO_FOLDER_MAX_DAYS * SECONDS_PER_DAY;
    for (size_t i = 0; i < all.count; i++)
        if (i >= UNDO_FOLDER_MAX_COUNT || all.items[i].time.tv_sec < oldest)
            remove_one(dirfd(listing), all.items[i].name);
    free(all.items);
}

void undo_folder_prune(const struct undo_folder *folder)
{
    prune_beside(folder->path, remove_undo_folder);
    prune_beside(folder->marker, remove_marker);
}
