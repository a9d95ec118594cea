/* Finds the path of an open descriptor. procfs gives it, unless it is longer than PATH_MAX. */
#include "arch/abi.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/fs/entry.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    MAX_PATH_LENGTH = 1 << 20,
    MAX_MAPS_SIZE = 8 << 20,
    MAX_HINTS = 16,
};

static const char deleted_mark[] = " (deleted)";

static int read_link(const struct session *session, int fd, struct buffer *path)
{
    char name[FD_PATH_SIZE];
    char text[PATH_MAX];
    (void)snprintf(name, sizeof(name), "%d", fd);
    ssize_t length = readlinkat(session->own_fds_fd, name, text, sizeof(text));
    if (length < 0)
        return last_error();
    if (length == sizeof(text))
        return -ENAMETOOLONG;
    buffer_append(path, text, (size_t)length);
    return 0;
}

/* Adds a slash and the name under which `parent` lists the folder `child`. */
static int add_name_in(int parent, int child, struct buffer *names)
{
    struct stat wanted;
    if (fstat(child, &wanted) < 0)
        return last_error();
    if (wanted.st_nlink == 0) { /* its name is lost, but nothing can be made in it */
        buffer_format(names, "/#0%s", deleted_mark);
        return 0;
    }
    int fd = openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    for (struct dirent *item; (item = readdir(listing));) {
        struct stat status;
        if ((item->d_type == DT_DIR || item->d_type == DT_UNKNOWN) &&
            fstatat(parent, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            identity_is(identity_of(&wanted), &status)) {
            buffer_format(names, "/%s", item->d_name);
            return 0;
        }
    }
    return -ENOENT;
}

/*
 * A long path is found by climbing through "..", which lists a folder at each level. These hints
 * are the latest such paths, so that a program that descends a deep tree does not pay for every
 * level at every step. A hint is checked each time it is used, so a stale one does no harm.
 */
static struct {
    pthread_mutex_t lock;
    struct identity folders[MAX_HINTS];
    char *paths[MAX_HINTS];
    size_t count;
} hints = {PTHREAD_MUTEX_INITIALIZER};

static char **find_hint(const struct stat *folder)
{
    for (size_t i = 0; i < MAX_HINTS; i++)
        if (hints.paths[i] && identity_is(hints.folders[i], folder))
            return &hints.paths[i];
    return NULL;
}

/* Remembers the first `length` bytes of `path` as the path of `name` in `folder`. */
static void add_hint(int folder, const char *name, const char *path, size_t length)
{
    struct stat status;
    if (fstatat(folder, name, &status, 0) < 0)
        return;
    LOCKED(&hints.lock);
    char **slot = find_hint(&status) ?: &hints.paths[hints.count++ % MAX_HINTS];
    hints.folders[slot - hints.paths] = identity_of(&status);
    free(*slot);
    *slot = must(strndup(path, length));
}

/* Opens a folder by a path of any length, in as few steps as the kernel allows. */
static int open_long_path(const char *path)
{
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int at = AT_FDCWD;
    while (*path && at != -1) {
        size_t length = strnlen(path, PATH_MAX - 1);
        while (path[length] && path[length] != '/')
            length--;
        AUTO_FREE char *part = must(strndup(path, length));
        AUTO_FD int above = at;
        at = (int)syscall(__NR_openat2, above, part, &how, sizeof(how));
        path += length + (path[length] == '/');
    }
    return at;
}

static bool use_hint(int folder, struct buffer *path)
{
    struct stat wanted;
    struct stat found;
    AUTO_FREE char *text = NULL;
    if (fstat(folder, &wanted) == 0) {
        LOCKED(&hints.lock);
        char **hint = find_hint(&wanted);
        text = hint ? copy_string(*hint) : NULL;
    }
    AUTO_FD int fd = text ? open_long_path(text) : -1;
    if (fd < 0 || fstat(fd, &found) < 0 || !identity_is(identity_of(&wanted), &found) ||
        !fd_same_mount(fd, folder))
        return false;
    buffer_add(path, text);
    return true;
}

/* Climbs until procfs or a hint can name an ancestor, and then adds the names that were passed. */
static int climb(const struct session *session, int folder, struct buffer *path)
{
    AUTO_BUFFER struct buffer names = {0}; /* the deepest first */
    AUTO_FD int at = -1;
    int error = use_hint(folder, path) ? 0 : -ENAMETOOLONG;
    while (error == -ENAMETOOLONG && names.length < MAX_PATH_LENGTH) {
        AUTO_FD int parent = openat(folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        error = parent < 0 ? last_error() : add_name_in(parent, folder, &names);
        if (error < 0)
            return error;
        scope_close(&at);
        folder = at = take_fd(&parent);
        error = use_hint(folder, path) ? 0 : read_link(session, folder, path);
    }
    while (error == 0 && names.length) {
        const char *name = strrchr(names.data, '/');
        buffer_add(path, name);
        buffer_truncate(&names, (size_t)(name - names.data));
    }
    return error;
}

/* A file has no "..", so we map it: /proc/self/maps shows paths of any length. */
static int look_up_mapping(const struct session *session, int file, struct buffer *path)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int readable = open(fd_path(file, link), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (readable >= 0) /* a mapping counts as an access; only the owner can prevent that */
        (void)fcntl(readable, F_SETFL, O_NOATIME);
    void *mapping = readable < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, readable, 0);
    if (mapping == MAP_FAILED)
        return -ENAMETOOLONG;
    AUTO_BUFFER struct buffer maps = {0};
    buffer_add_char(&maps, '\n');
    int error = buffer_read_file(&maps, session->host->proc_fd, "self/maps", MAX_MAPS_SIZE);
    munmap(mapping, 1);

    AUTO_FREE char *start = text_format("\n%lx-", (unsigned long)mapping);
    const char *line = error < 0 ? NULL : strstr(maps.data, start);
    const char *text = line ? strpbrk(line + 1, "/\n") : NULL;
    if (!text || *text != '/')
        return -ENAMETOOLONG;
    buffer_append(path, text, strcspn(text, "\n"));
    /* This could be an escaped newline or those four characters, so the path is not known. */
    return strstr(path->data, "\\012") ? -ENAMETOOLONG : 0;
}

static int find_long_path(const struct session *session, int fd, struct buffer *path)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return last_error();
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) ? look_up_mapping(session, fd, path) : -ENAMETOOLONG;
    int error = climb(session, fd, path);
    if (error == 0) {
        add_hint(fd, ".", path->data, path->length);
        add_hint(fd, "..", path->data, (size_t)(path_last_name(path->data) - path->data) - 1);
    }
    return error;
}

/* procfs adds " (deleted)" to the path of a deleted file, but a real name can end so too. */
static bool is_marked_deleted(int fd, const char *path)
{
    struct stat opened;
    struct stat named;
    if (!text_ends_with(path, deleted_mark) || fstat(fd, &opened) < 0)
        return false;
    if (lstat(path, &named) == 0)
        return !identity_is(identity_of(&opened), &named);
    return errno == ENOENT || !S_ISDIR(opened.st_mode) || opened.st_nlink == 0;
}

int fd_last_path(const struct session *session, int fd, char **path, bool *is_unlinked)
{
    AUTO_BUFFER struct buffer found = {0};
    int error = read_link(session, fd, &found);
    if (error == -ENAMETOOLONG)
        error = find_long_path(session, fd, &found);
    if (error < 0)
        return error;
    *is_unlinked = is_marked_deleted(fd, buffer_text(&found));
    if (*is_unlinked)
        buffer_truncate(&found, found.length - strlen(deleted_mark));
    *path = buffer_take(&found);
    return 0;
}
