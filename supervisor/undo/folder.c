#include "supervisor/undo/folder.h"

#include "policy/base/text.h"
#include "supervisor/undo/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#define INDEX_FILE "index"
#define UNNUMBERED_RUN "last" /* the one run that a store without an index holds */

enum {
    NUMBER_SIZE = 16,
    MAX_INDEX_SIZE = 256,
    KIND_INDEX = 1, /* first, last, closed, bytes */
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

int undo_folder_discard(const struct undo_folder *folder, const char *name)
{
    return discard(folder->fd, name);
}

static const char *name_of(uint32_t number, char name[static NUMBER_SIZE])
{
    (void)snprintf(name, NUMBER_SIZE, "%" PRIu32, number);
    return name;
}

int undo_folder_open(const struct undo_folder *folder, const char *name)
{
    return open_folder(folder->fd, name);
}

int undo_folder_open_run(const struct undo_folder *folder, uint32_t number)
{
    char name[NUMBER_SIZE];
    return open_folder(folder->fd, name_of(number, name));
}

int undo_folder_make(const struct undo_folder *folder, const char *name)
{
    return make_folder(folder->fd, name) ?: open_folder(folder->fd, name);
}

static bool has_journal(const struct undo_folder *folder, const char *name)
{
    AUTO_FREE char *path = text_format("%s/" JOURNAL_FILE, name);
    return faccessat(folder->fd, path, F_OK, 0) == 0 || errno != ENOENT;
}

static bool has_run(const struct undo_folder *folder, uint32_t number)
{
    char name[NUMBER_SIZE];
    return has_journal(folder, name_of(number, name));
}

static uint64_t size_of_run(const struct undo_folder *folder, uint32_t number)
{
    int fd = undo_folder_open_run(folder, number);
    AUTO_DIR DIR *listing = fd < 0 ? NULL : must(fdopendir(fd));
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *item; listing && (item = readdir(listing));)
        if (item->d_name[0] != '.' && strcmp(item->d_name, ROOM_FILE) != 0 &&
            fstatat(fd, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    return bytes;
}

static void write_index(const struct undo_folder *folder)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&out, RECORD_FIRST_LINE);
    record_add(&out, &(struct undo_record){
                         KIND_INDEX, {folder->first, folder->last, folder->closed, folder->bytes}});
    if (lseek(folder->index, 0, SEEK_SET) == 0)
        (void)buffer_write_fd(&out, folder->index);
}

static void count_runs(struct undo_folder *folder)
{
    int fd = open_folder(folder->fd, ".");
    AUTO_DIR DIR *listing = fd < 0 ? NULL : must(fdopendir(fd));
    folder->first = 1;
    folder->last = folder->closed = 0;
    folder->bytes = 0;
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        uint32_t number = (uint32_t)strtoul(item->d_name, NULL, 10);
        if (!number)
            continue;
        folder->first = !folder->last || number < folder->first ? number : folder->first;
        folder->last = number > folder->last ? number : folder->last;
        folder->bytes += size_of_run(folder, number);
    }
}

/* The index is written after the runs change, so a kill can leave it a little behind. */
static void read_index(struct undo_folder *folder)
{
    AUTO_BUFFER struct buffer file = {0};
    struct undo_record record;
    if (buffer_read_file(&file, folder->fd, INDEX_FILE, MAX_INDEX_SIZE) < 0 ||
        record_next(&(struct record_reader){&file}, &record) != 0 || !(uint32_t)record.numbers[0]) {
        count_runs(folder);
    } else {
        folder->first = (uint32_t)record.numbers[0];
        folder->last = (uint32_t)record.numbers[1];
        folder->closed = (uint32_t)record.numbers[2];
        folder->bytes = record.numbers[3];
    }
    char name[NUMBER_SIZE];
    while (faccessat(folder->fd, name_of(folder->last + 1, name), F_OK, 0) == 0)
        folder->last++;
    for (; folder->last >= folder->first && !has_run(folder, folder->last); folder->last--)
        if (folder->is_locked)
            (void)discard(folder->fd, name_of(folder->last, name));
    for (; folder->first <= folder->last && !has_run(folder, folder->first); folder->first++)
        if (folder->is_locked)
            (void)discard(folder->fd, name_of(folder->first, name));
}

static int number_run(struct undo_folder *folder, const char *run)
{
    char name[NUMBER_SIZE];
    if (renameat(folder->fd, run, folder->fd, name_of(folder->last + 1, name)) < 0)
        return last_error();
    /* Only the last run keeps its reserved space, which an undo of several runs can use too. */
    AUTO_FREE char *room = text_format("%" PRIu32 "/" ROOM_FILE, folder->last);
    (void)unlinkat(folder->fd, room, 0);
    folder->bytes += size_of_run(folder, ++folder->last);
    write_index(folder);
    return 0;
}

int undo_folder_promote(struct undo_folder *folder)
{
    return number_run(folder, UNDO_FOLDER_NEW);
}

static int discard_run(struct undo_folder *folder, uint32_t number)
{
    char name[NUMBER_SIZE];
    uint64_t bytes = size_of_run(folder, number);
    folder->bytes -= bytes < folder->bytes ? bytes : folder->bytes;
    return discard(folder->fd, name_of(number, name));
}

int undo_folder_discard_from(struct undo_folder *folder, uint32_t number)
{
    int error = 0;
    folder->closed = number - 1;
    write_index(folder);
    while (error == 0 && folder->last >= number && folder->last >= folder->first)
        if ((error = discard_run(folder, folder->last)) == 0)
            folder->last--;
    write_index(folder);
    return error;
}

void undo_folder_keep_to_caps(struct undo_folder *folder, struct buffer *notes)
{
    uint32_t first = folder->first;
    char size[TEXT_SIZE_ROOM];
    while (folder->first < folder->last &&
           (folder->last - folder->first + 1 >= UNDO_FOLDER_MAX_RUNS ||
            folder->bytes > UNDO_FOLDER_MAX_BYTES) &&
           discard_run(folder, folder->first) == 0)
        folder->first++;
    if (folder->first == first)
        return;
    write_index(folder);
    buffer_format(notes,
                  "this folder's history has met its cap of %d runs or %s, so the runs before "
                  "number %" PRIu32 " can no longer be undone\n",
                  UNDO_FOLDER_MAX_RUNS, text_size(UNDO_FOLDER_MAX_BYTES, size), folder->first);
}

static bool is_being_undone(int run)
{
    AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
    AUTO_FD int fd = run;
    return fd >= 0 && journal_open(&journal, fd) == 0 && journal.is_undoing;
}

bool undo_folder_is_half_undone(const struct undo_folder *folder)
{
    return has_journal(folder, UNDO_FOLDER_MERGED) ||
           is_being_undone(undo_folder_open_run(folder, folder->last));
}

/* Puts in order what a kill, or a release that kept only one run, has left. */
static int tidy(struct undo_folder *folder)
{
    static const char *const runs[] = {UNNUMBERED_RUN, UNDO_FOLDER_NEW};
    read_index(folder);
    int error = is_being_undone(undo_folder_open(folder, UNDO_FOLDER_MERGED))
                    ? 0
                    : discard(folder->fd, UNDO_FOLDER_MERGED);
    for (size_t i = 0; error == 0 && i < COUNT_OF(runs); i++)
        error = has_journal(folder, runs[i]) ? number_run(folder, runs[i])
                                             : discard(folder->fd, runs[i]);
    return error;
}

static int lock(struct undo_folder *folder)
{
    folder->is_locked = flock(folder->fd, LOCK_EX | LOCK_NB) == 0;
    if (folder->is_locked)
        return 0;
    return errno == EWOULDBLOCK ? -EBUSY : last_error();
}

/* -EAGAIN if its last holder has removed it meanwhile. */
static int open_and_lock(struct undo_folder *folder, bool makes)
{
    scope_close(&folder->fd);
    folder->is_locked = false;
    int error = makes ? make_parents(folder->path) ?: make_folder(AT_FDCWD, folder->path) : 0;
    int fd = error < 0 ? error : open_folder(AT_FDCWD, folder->path);
    if (fd < 0)
        return fd == -ENOENT && makes ? -EAGAIN : fd;
    folder->fd = fd;
    struct stat status;
    error = lock(folder);
    if (fstat(fd, &status) < 0)
        return last_error();
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return -EPERM; /* whoever can write a journal chooses what an undo writes */
    return status.st_nlink ? error : -EAGAIN;
}

/* Without an index, as on a full disk, the runs are counted each time. */
static void open_index(struct undo_folder *folder)
{
    folder->index = openat(folder->fd, INDEX_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (folder->index >= 0)
        (void)fchmod(folder->index, 0600);
}

static char *path_for(const char *state, const char *store, const char *cwd)
{
    return text_format("%s/%s/%016" PRIx64, state, store, record_hash(0, cwd, strlen(cwd)));
}

int64_t undo_folder_last_change(const char *state, const char *cwd)
{
    static const char *const stores[] = {"undo", "undone"};
    int64_t latest = 0;
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        AUTO_FREE char *path = path_for(state, stores[i], cwd);
        struct stat status = {0};
        (void)stat(path, &status);
        int64_t changed = (int64_t)status.st_mtime * 1000000000 + status.st_mtim.tv_nsec;
        latest = changed > latest ? changed : latest;
    }
    return latest;
}

int undo_folder_take(struct undo_folder *folder, const char *state, const char *cwd,
                     enum undo_folder_use use)
{
    folder->path = path_for(state, "undo", cwd);
    folder->marker = path_for(state, "undone", cwd);
    int error = open_and_lock(folder, use == UNDO_FOLDER_TO_ADD);
    if (error == -EBUSY && use == UNDO_FOLDER_TO_LIST) {
        read_index(folder);
        return 0;
    }
    for (int i = 0; (error == -EBUSY || error == -EAGAIN) && i < LOCK_TRIES; i++) {
        (void)usleep(LOCK_PAUSE_MICROSECONDS);
        error = open_and_lock(folder, use == UNDO_FOLDER_TO_ADD);
    }
    if (error < 0) {
        scope_close(&folder->fd);
        return error == -EAGAIN ? -ENOENT : error;
    }
    open_index(folder);
    return tidy(folder);
}

void undo_folder_unlock(struct undo_folder *folder)
{
    (void)flock(folder->fd, LOCK_UN);
    folder->is_locked = false;
}

void undo_folder_release(struct undo_folder *folder)
{
    scope_close(&folder->index);
    if (folder->fd >= 0 && folder->is_locked) {
        if (folder->last < folder->first)
            (void)unlinkat(folder->fd, INDEX_FILE, 0);
        if (rmdir(folder->path) == 0) {
            *strrchr(folder->path, '/') = '\0';
            (void)rmdir(folder->path);
        }
    }
    scope_close(&folder->fd);
    free(folder->path);
    free(folder->marker);
    *folder = UNDO_FOLDER_NONE;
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

static void remove_undo_folder(const char *store, const char *name)
{
    CLEANUP(undo_folder_release) struct undo_folder folder = UNDO_FOLDER_NONE;
    folder.path = text_format("%s/%s", store, name);
    if (open_and_lock(&folder, false) < 0) {
        scope_close(&folder.fd);
        return;
    }
    open_index(&folder);
    if (tidy(&folder) == 0 && !undo_folder_is_half_undone(&folder))
        (void)undo_folder_discard_from(&folder, folder.first);
}

static void remove_marker(const char *folder, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    (void)unlink(path);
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

static void prune_beside(const char *path, void (*remove_one)(const char *folder, const char *name))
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
            remove_one(folder, all.items[i].name);
    free(all.items);
}

void undo_folder_prune(const struct undo_folder *folder)
{
    prune_beside(folder->path, remove_undo_folder);
    prune_beside(folder->marker, remove_marker);
}
