#include "supervisor/report/digests.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "supervisor/core/identity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER "log-digests"
#define TITLE "stile log digest, format "
#define FIRST_LINE TITLE "1\n"

enum {
    DROPPED_AT_ONCE = DIGESTS_MAX / 10,
    NUMBER_WIDTH = 19,
    FILE_ROOM = PATH_MAX + 256,
};

struct entry {
    char name[SHA256_HEX_SIZE];
    int64_t written;
};

static int open_folder(const char *state_folder, bool may_make)
{
    if (!state_folder)
        return -ENOENT;
    AUTO_FREE char *path = text_format("%s/" FOLDER, state_folder);
    int folder = errno_of(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (folder != -ENOENT || !may_make)
        return folder;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
    }
    if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        return last_error();
    return errno_of(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static DIR *list_folder(int folder)
{
    AUTO_FD int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        (void)take_fd(&fd);
    return listing;
}

static const char *next_name(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strlen(entry->d_name) == SHA256_HEX_SIZE - 1)
            return entry->d_name;
    }
    return NULL;
}

static int open_entry(int folder, const char *name, int flags)
{
    return errno_of(
        openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

static int compare_ages(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->written > b->written) - (a->written < b->written);
}

static void drop_oldest(int folder)
{
    ARRAY(struct entry) entries = {0};
    AUTO_DIR DIR *listing = list_folder(folder);
    for (const char *name; (name = next_name(listing));)
        memcpy(ARRAY_ADD(entries)->name, name, SHA256_HEX_SIZE);
    AUTO_FREE struct entry *all = entries.items;
    if (entries.count <= DIGESTS_MAX)
        return;
    for (size_t i = 0; i < entries.count; i++) {
        struct stat status = {0};
        (void)fstatat(folder, all[i].name, &status, AT_SYMLINK_NOFOLLOW);
        all[i].written = status.st_mtime;
    }
    qsort(all, entries.count, sizeof(*all), compare_ages);
    for (size_t i = 0; i < entries.count - DIGESTS_MAX + DROPPED_AT_ONCE; i++) {
        AUTO_FD int fd = open_entry(folder, all[i].name, O_RDONLY);
        if (!digest_is_claimed(fd))
            (void)unlinkat(folder, all[i].name, 0);
    }
}

/* The entry for a log's name with no symlink followed. False if ".." makes that another file. */
static bool entry_as_named(const char *name, char entry[static SHA256_HEX_SIZE])
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FREE char *absolute = path_absolute(cwd ?: "/", name);
    AUTO_FREE char *plain = paths_normalize(absolute);
    struct stat one, other;
    sha256_hex(plain, strlen(plain), entry);
    return !path_is_within(plain, "/dev/fd") && !path_is_within(plain, "/proc") &&
           !text_starts_with(plain, "/dev/std") && stat(name, &one) == 0 &&
           stat(plain, &other) == 0 && identity_is(identity_of(&one), &other);
}

static int lock(int fd)
{
    return errno_of(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}));
}

/*
 * The file may be in use for a log that was removed from this path, or that a symlink there led to.
 */
static int claim_existing(int folder, const char *entry, const char *path)
{
    struct log_digest old;
    AUTO_FD int fd = open_entry(folder, entry, O_RDWR);
    if (fd >= 0 && lock(fd) == 0 && digest_read(fd, &old) == 0 && strcmp(old.path, path) == 0)
        return take_fd(&fd);
    return -ENOENT;
}

static int claim_new(int folder, const char *entry)
{
    if (unlinkat(folder, entry, 0) < 0 && errno != ENOENT)
        return last_error();
    AUTO_FD int fd = open_entry(folder, entry, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return fd;
    (void)lock(fd); /* without it, a run that is still going is taken for a killed one */
    return take_fd(&fd);
}

int digests_claim(const char *state_folder, const char *name, const char *path)
{
    AUTO_FD int folder = open_folder(state_folder, true);
    if (folder < 0)
        return folder;
    char entry[SHA256_HEX_SIZE], alias[SHA256_HEX_SIZE];
    sha256_hex(path, strlen(path), entry);
    int fd = claim_existing(folder, entry, path);
    bool is_new = fd < 0;
    if (is_new && (fd = claim_new(folder, entry)) < 0)
        return fd;
    /* Without this, pointing the symlink at another genuine log would go unnoticed. */
    bool has_alias = entry_as_named(name, alias) && strcmp(alias, entry) != 0;
    if (has_alias) {
        (void)unlinkat(folder, alias, 0);
        has_alias = linkat(folder, entry, folder, alias, 0) == 0;
    }
    if (is_new || has_alias)
        drop_oldest(folder);
    return fd;
}

int digests_open(const char *state_folder, const char *name)
{
    AUTO_FD int folder = open_folder(state_folder, false);
    if (folder < 0)
        return folder;
    char entry[SHA256_HEX_SIZE];
    int fd = entry_as_named(name, entry) ? open_entry(folder, entry, O_RDONLY) : -ENOENT;
    AUTO_FREE char *path = fd == -ENOENT ? realpath(name, NULL) : NULL;
    if (!path)
        return fd;
    sha256_hex(path, strlen(path), entry);
    return open_entry(folder, entry, O_RDONLY);
}

/* Takes the line "KEY VALUE", whose value has `width` of the given characters. */
static bool take_line(const char **at, const char *key, size_t width, const char *characters,
                      char *value)
{
    if (!text_starts_with(*at, key))
        return false;
    const char *start = *at + strlen(key);
    if (strspn(start, characters) != width || start[width] != '\n')
        return false;
    memcpy(value, start, width);
    value[width] = '\0';
    *at = start + width + 1;
    return true;
}

int digest_read(int fd, struct log_digest *digest)
{
    static const char digits[] = "0123456789", hex[] = "0123456789abcdef";
    char text[FILE_ROOM] = "", ended[2], seq[NUMBER_WIDTH + 1], bytes[NUMBER_WIDTH + 1];
    ssize_t count = pread(fd, text, sizeof(text) - 1, 0);
    if (count <= 0)
        return count < 0 ? last_error() : -ENOENT;
    if (!text_starts_with(text, FIRST_LINE))
        return text_starts_with(text, TITLE) ? -EPROTONOSUPPORT : -EBADMSG;
    struct log_digest found = {0};
    const char *at = text + strlen(FIRST_LINE);
    if (!take_line(&at, "ended ", 1, "01", ended) ||
        !take_line(&at, "run ", DIGEST_RUN_SIZE - 1, hex, found.run) ||
        !take_line(&at, "seq ", NUMBER_WIDTH, digits, seq) ||
        !take_line(&at, "bytes ", NUMBER_WIDTH, digits, bytes) ||
        !take_line(&at, "sha256 ", SHA256_HEX_SIZE - 1, hex, found.sha256) ||
        !text_starts_with(at, "path /") || !text_ends_with(at, "\n"))
        return -EBADMSG;
    at += strlen("path ");
    if (strlen(at) > sizeof(found.path))
        return -EBADMSG;
    memcpy(found.path, at, strlen(at) - 1);
    found.has_ended = ended[0] == '1';
    found.seq = strtoll(seq, NULL, 10);
    found.bytes = strtoll(bytes, NULL, 10);
    *digest = found;
    return 0;
}

/* The length never changes, so one write replaces the whole file and needs no new disk space. */
int digest_write(int fd, const struct log_digest *digest)
{
    char text[FILE_ROOM];
    int length = snprintf(text, sizeof(text),
                          FIRST_LINE "ended %d\nrun %s\nseq %0*" PRId64 "\nbytes %0*" PRId64
                                     "\nsha256 %s\npath %s\n",
                          digest->has_ended, digest->run, NUMBER_WIDTH, digest->seq, NUMBER_WIDTH,
                          digest->bytes, digest->sha256, digest->path);
    int count = errno_of(pwrite(fd, text, (size_t)length, 0));
    return count == length ? 0 : count < 0 ? count : -ENOSPC;
}

bool digest_is_claimed(int fd)
{
    struct flock holder = {.l_type = F_RDLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

bool digests_find(const char *state_folder, const char *sha256, struct log_digest *digest)
{
    AUTO_FD int folder = open_folder(state_folder, false);
    AUTO_DIR DIR *listing = folder < 0 ? NULL : list_folder(folder);
    for (const char *name; (name = next_name(listing));) {
        AUTO_FD int fd = open_entry(folder, name, O_RDONLY);
        if (fd >= 0 && digest_read(fd, digest) == 0 && strcmp(digest->sha256, sha256) == 0)
            return true;
    }
    return false;
}
