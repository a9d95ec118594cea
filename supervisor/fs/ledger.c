#include "supervisor/fs/ledger.h"

#include "policy/base/arena.h"
#include "policy/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#define FORMAT "1 "

enum {
    PRUNE_INTERVAL = 256, /* records that a run stores between two prunings */
    NAME_SIZE = 17,
};

static const char *const folder_names[] = {
    [LEDGER_TEMPORARY] = "temporary",
    [LEDGER_REPOSITORY] = "repositories",
};

int ledger_identify(int parent, const char *name, struct ledger_file *file)
{
    struct statx status;
    if (statx(parent, name, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) < 0)
        return last_error();
    uint64_t birth = (uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec;
    *file = (struct ledger_file){
        {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino},
        status.stx_mask & STATX_BTIME ? (int64_t)birth : 0,
    };
    return 0;
}

/* A repository's record restricts, so it must outlast a restart, which can renumber devices. */
static char *spell(const struct ledger_record *record)
{
    const struct ledger_file *file = &record->file;
    if (record->kind == LEDGER_REPOSITORY)
        return text_format(FORMAT "0 0 %" PRId64 " %s//", file->birth, record->path);
    return text_format(FORMAT "%" PRIu64 " %" PRIu64 " %" PRId64 " %s/%s", file->identity.device,
                       file->identity.inode, file->birth, record->path, record->project);
}

static char *place_of(const char *state, enum ledger_kind kind, const char *text)
{
    return text_format("%s/%s/%016" PRIx64, state, folder_names[kind], text_hash(text));
}

static bool read_text(int folder, const char *name, char text[static PATH_MAX])
{
    ssize_t length = readlinkat(folder, name, text, PATH_MAX - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

char *ledger_find(const char *state, const struct ledger_record *record)
{
    if (!state)
        return NULL;
    AUTO_FREE char *text = spell(record);
    AUTO_FREE char *place = place_of(state, record->kind, text);
    char stored[PATH_MAX];
    /* A run can choose names whose hashes collide. For a record that restricts, that counts too. */
    bool is_stored = read_text(AT_FDCWD, place, stored) &&
                     (record->kind == LEDGER_REPOSITORY || strcmp(stored, text) == 0);
    return is_stored ? TAKE(place) : NULL;
}

void ledger_send(int socket, const struct ledger_record *record)
{
    AUTO_FREE char *text = spell(record);
    AUTO_FREE char *message = text_format("%d%s", (int)record->kind, text);
    size_t length = strlen(message);
    while (length < PATH_MAX && send(socket, message, length, MSG_NOSIGNAL) < 0 && errno == EINTR)
        continue;
}

/* Whether the file that a record describes is gone, or another has its name. */
static bool is_outdated(enum ledger_kind kind, const char *text)
{
    const char *start = strchr(text, '/');
    const char *end = start ? strstr(start, "//") : NULL;
    if (!end)
        return true;
    AUTO_FREE char *path = must(strndup(start, (size_t)(end - start)));
    struct ledger_record record = {kind, .path = path, .project = end + 1};
    int error = ledger_identify(AT_FDCWD, path, &record.file);
    if (error < 0)
        return error == -ENOENT || kind == LEDGER_TEMPORARY;
    AUTO_FREE char *now = spell(&record);
    return strcmp(now, text) != 0;
}

struct kept_record {
    struct timespec stored;
    char name[NAME_SIZE];
};

static int compare_ages(const void *one, const void *other)
{
    const struct timespec *a = one, *b = other;
    return a->tv_sec != b->tv_sec ? (a->tv_sec < b->tv_sec ? -1 : 1)
                                  : (int)(a->tv_nsec - b->tv_nsec);
}

/* Removes outdated records, and makes room until the next pruning. Other formats are left alone. */
static void prune(const char *folder, enum ledger_kind kind)
{
    AUTO_DIR DIR *listing = opendir(folder);
    ARRAY(struct kept_record) kept = {0};
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        char text[PATH_MAX];
        struct stat status;
        if (strlen(item->d_name) != NAME_SIZE - 1 ||
            !read_text(dirfd(listing), item->d_name, text) || !text_starts_with(text, FORMAT))
            continue;
        if (is_outdated(kind, text)) {
            (void)unlinkat(dirfd(listing), item->d_name, 0);
        } else if (kind == LEDGER_TEMPORARY &&
                   fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            struct kept_record *record = ARRAY_ADD(kept);
            record->stored = status.st_mtim;
            memcpy(record->name, item->d_name, NAME_SIZE);
        }
    }
    size_t room = LEDGER_MAX_TEMPORARY - PRUNE_INTERVAL;
    if (kept.count > room)
        qsort(kept.items, kept.count, sizeof(*kept.items), compare_ages);
    for (size_t i = 0; i + room < kept.count; i++)
        (void)unlinkat(dirfd(listing), kept.items[i].name, 0);
    free(kept.items);
}

static void store(const char *state, enum ledger_kind kind, const char *text)
{
    static size_t stored_counts[COUNT_OF(folder_names)];
    AUTO_FREE char *place = place_of(state, kind, text);
    if (stored_counts[kind]++ % PRUNE_INTERVAL == 0) {
        for (char *slash = place; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            (void)mkdir(place, S_IRWXU);
        }
        AUTO_FREE char *folder = text_format("%s/%s", state, folder_names[kind]);
        prune(folder, kind);
    }
    (void)!symlink(text, place);
}

int ledger_serve(int socket, const char *state)
{
    char message[PATH_MAX];
    ssize_t length = recv(socket, message, sizeof(message) - 1, MSG_DONTWAIT);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    message[length] = '\0';
    enum ledger_kind kind = message[0] - '0' ? LEDGER_REPOSITORY : LEDGER_TEMPORARY;
    /* A folder that has been moved away may come back, so its record is stored in any case. */
    if (state && (kind == LEDGER_REPOSITORY || !is_outdated(kind, message + 1)))
        store(state, kind, message + 1);
    return 0;
}
