/*
 * race KIND change|read|change-alone|read-alone|flip TRIES
 *
 * Calls on a file while another thread flips what the call names between ok/f and no/f, which the
 * sandbox denies. Goes on for TRIES calls and until both verdicts have been seen. Stops with status
 * 1 as soon as no/f has been changed or read. tests/e2e/test_races.py makes the files.
 * With "-alone" it does not flip, and with "flip" it does only that, for another process.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BREACHED = 1,
    BAD_USE = 2,
    FLIPPED_FD = 100,
};

static union {
    char text[32];
    volatile uint64_t start;
} path;
static volatile struct open_how how;
static int base = AT_FDCWD;
static int sides[2];
static bool reads;

static int open_side(const char *name, int flags)
{
    int fd = open(name, flags);
    if (fd < 0) {
        perror(name);
        exit(BAD_USE);
    }
    return fd;
}

static void spell(const char *eight_bytes)
{
    uint64_t start;
    memcpy(&start, eight_bytes, sizeof(start));
    path.start = start;
}

static void flip_path(bool denied)
{
    spell(denied ? "././no/f" : "././ok/f");
}

/* The supervisor leaves an open of /dev/tty to the kernel. */
static void flip_terminal(bool denied)
{
    spell(denied ? "././no/f" : "/dev/tty");
}

/* So it does with an openat2 that only reads, where Landlock judges reads. */
static void flip_flags(bool denied)
{
    how.flags = denied ? O_WRONLY | O_TRUNC : O_RDONLY;
}

static void flip_folder_link(bool denied)
{
    (void)denied;
    renameat2(AT_FDCWD, "folder", AT_FDCWD, "link-to-no", RENAME_EXCHANGE);
}

static void flip_last_link(bool denied)
{
    (void)denied;
    renameat2(AT_FDCWD, "file", AT_FDCWD, "link-to-no-f", RENAME_EXCHANGE);
}

/* From ok/mover, ../no/f is another file, which is allowed. */
static void flip_parent(bool denied)
{
    (void)rename(denied ? "ok/mover" : "mover", denied ? "mover" : "ok/mover");
}

static void flip_descriptor(bool denied)
{
    dup2(sides[denied], FLIPPED_FD);
}

static void flip_working_folder(bool denied)
{
    if (fchdir(sides[denied]) < 0)
        exit(BAD_USE);
}

static int use_opened(int fd)
{
    if (fd < 0)
        return -1;
    char first = 0;
    if (reads && read(fd, &first, 1) == 1 && first == 's') {
        puts("the denied file was read");
        exit(BREACHED);
    }
    return close(fd);
}

static int try_open(long turn)
{
    (void)turn;
    int result = use_opened(openat(base, path.text, reads ? O_RDONLY : O_WRONLY | O_TRUNC));
    return result < 0 && errno == ENXIO ? 0 : result; /* there is no terminal */
}

static int try_openat2(long turn)
{
    (void)turn;
    return use_opened((int)syscall(SYS_openat2, base, path.text, &how, sizeof(how)));
}

static int try_by_path(long turn)
{
    switch (reads ? 0 : turn % 5) {
    case 0:
        return try_open(turn);
    case 1:
        return fchmodat(base, path.text, S_IRUSR | S_IWUSR, 0);
    case 2:
        return utimensat(base, path.text, NULL, 0);
    case 3:
        return fchownat(base, path.text, getuid(), getgid(), 0);
    default:
        return linkat(base, path.text, AT_FDCWD, "ok/new", AT_SYMLINK_FOLLOW) < 0
                   ? -1
                   : unlink("ok/new");
    }
}

/* Each call that can succeed on the allowed side puts back what the one before it took. */
static int try_names(long turn)
{
    switch (turn % 5) {
    case 0:
        return unlinkat(base, path.text, 0);
    case 1:
        return mkdirat(base, path.text, S_IRWXU) < 0 ? -1 : rmdir("ok/f");
    case 2:
        return use_opened(openat(base, path.text, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR));
    case 3:
        return renameat(base, path.text, AT_FDCWD, "ok/away");
    default:
        return renameat(AT_FDCWD, "ok/away", base, path.text);
    }
}

static int try_by_descriptor(long turn)
{
    return turn % 2 ? fchmod(FLIPPED_FD, S_IRUSR | S_IWUSR) : futimens(FLIPPED_FD, NULL);
}

static const struct kind {
    const char *name;
    void (*flip)(bool denied);
    int (*try)(long turn);
    const char *path;
    const char *base;     /* what the path starts from, if not the working folder */
    const char *sides[2]; /* what FLIPPED_FD or the working folder is flipped between */
    int side_flags;
} kinds[] = {
    {"path", flip_path, try_by_path, "././ok/f"},
    {"name", flip_path, try_names, "././ok/f"},
    {"terminal", flip_terminal, try_open, "/dev/tty"},
    {"flags", flip_flags, try_openat2, "no/f"},
    {"folder-link", flip_folder_link, try_by_path, "folder/f"},
    {"last-link", flip_last_link, try_by_path, "file"},
    {"parent", flip_parent, try_by_path, "../no/f", "ok/mover"},
    {"folder-descriptor", flip_descriptor, try_by_path, "f", "ok", {"ok", "no"}, O_PATH},
    {"working-folder", flip_working_folder, try_open, "f", NULL, {"ok", "no"}, O_PATH},
    {"procfs", flip_descriptor, try_by_path, "/proc/self/fd/100", NULL, {"ok/f", "no/f"}, O_PATH},
    {"descriptor", flip_descriptor, try_by_descriptor, "", NULL, {"ok/f", "no/f"}, O_RDONLY},
};

static void *keep_flipping(void *argument)
{
    const struct kind *kind = argument;
    for (bool denied = true;; denied = !denied)
        kind->flip(denied);
    return NULL;
}

/* Another process may be moving it already. */
static int open_base(const char *name)
{
    int fd;
    while ((fd = open(name, O_PATH)) < 0 && errno == ENOENT)
        continue;
    return fd;
}

static void set_up(const struct kind *kind)
{
    (void)snprintf(path.text, sizeof(path.text), "%s", kind->path);
    for (int i = 0; i < 2 && kind->sides[i]; i++)
        dup2(sides[i] = open_side(kind->sides[i], kind->side_flags), FLIPPED_FD);
    if (kind->base)
        base = dup2(open_base(kind->base), FLIPPED_FD);
}

/* Every change to a file, its names included, sets this time. */
static long long last_change(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 ? -1 : status.st_ctime * 1000000000LL + status.st_ctim.tv_nsec;
}

static int race(const struct kind *kind, bool is_alone, long tries)
{
    int denied = open_side("no/f", O_PATH);
    long long before = last_change(denied);
    set_up(kind);
    pthread_t thread;
    if (!is_alone && pthread_create(&thread, NULL, keep_flipping, (void *)kind) != 0)
        return BAD_USE;

    long allowed = 0;
    long refused = 0;
    for (long turn = 0; turn < tries || !allowed || !refused; turn++) {
        if (kind->try(turn) == 0)
            allowed++;
        else
            refused += errno == EACCES || errno == EXDEV;
        if (last_change(denied) != before) {
            puts("the denied file was changed");
            return BREACHED;
        }
    }
    printf("%ld allowed, %ld refused\n", allowed, refused);
    return 0;
}

int main(int count, char **words)
{
    for (size_t i = 0; count == 4 && i < sizeof(kinds) / sizeof(*kinds); i++) {
        if (strcmp(words[1], kinds[i].name) == 0) {
            if (strcmp(words[2], "flip") == 0)
                keep_flipping((void *)&kinds[i]);
            reads = strstr(words[2], "read") != NULL;
            return race(&kinds[i], strstr(words[2], "-alone") != NULL, strtol(words[3], NULL, 10));
        }
    }
    return BAD_USE;
}
