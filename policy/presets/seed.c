/*
 * Lets a tool find, from its new cache, what the user has installed already. A link grants nothing:
 * its target keeps its own rules. The cache is the run's, so no link in it is ever followed here.
 */
#include "policy/presets/internal.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_COPY_SIZE = 16 << 20,
    MAX_LINKS = 4096, /* for one "*" */
};

struct seeding {
    struct policy_builder *builder;
    const struct json *own;
    int cache;
    struct policy *policy; /* compiled when it is first needed */
};

/* Where each variable of "links" and "copies" points if the user has not set it. */
static const char *const usual_places[][2] = {
    {"XDG_CACHE_HOME", "~/.cache"},
    {"XDG_DATA_HOME", "~/.local/share"},
    {"CARGO_HOME", "~/.cargo"},
    {"COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"},
    {"GRADLE_USER_HOME", "~/.gradle"},
    {"PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright"},
    {"PREK_HOME", "$XDG_CACHE_HOME/prek"},
    {"PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit"},
};

/* Expands a first "~" or "$NAME" as it is outside the run. NULL if there is no home. */
static char *find_users_path(const char *text, const char *home) // NOLINT(misc-no-recursion)
{
    const char *rest = strchrnul(text, '/');
    if (text[0] == '/')
        return copy_string(text);
    if (text[0] == '~')
        return home ? text_format("%s%s", home, rest) : NULL;
    for (size_t i = 0; i < COUNT_OF(usual_places); i++) {
        if (!text_starts_with(text + 1, usual_places[i][0]))
            continue;
        const char *value = preset_getenv(usual_places[i][0]);
        AUTO_FREE char *usual = find_users_path(usual_places[i][1], home);
        const char *start = value && value[0] == '/' ? value : usual;
        return start ? text_format("%s%s", start, rest) : NULL;
    }
    abort();
}

/* A copy must not get around a read deny, and a link that leads to one would only stop the tool. */
static bool is_readable(struct seeding *seeding, const char *path)
{
    AUTO_FREE char *resolved = realpath(path, NULL);
    if (!resolved)
        return false;
    return (seeding->policy || policy_compile(seeding->builder, &seeding->policy) == 0) &&
           policy_check_path(seeding->policy, ACCESS_READ, resolved).allow;
}

/* Makes and opens the folder that holds a relative path. */
static int open_parent(int cache, const char *path)
{
    int folder = errno_of(fcntl(cache, F_DUPFD_CLOEXEC, 0));
    for (const char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        AUTO_FD int parent = folder;
        AUTO_FREE char *name = text_format("%.*s", (int)(slash - path), path);
        (void)mkdirat(parent, name, S_IRWXU);
        folder = errno_of(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    return folder;
}

static void add_link(struct seeding *seeding, int folder, const char *name, const char *target)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && is_readable(seeding, target))
        (void)!symlinkat(target, folder, name);
}

/* A link to something that the user has removed would keep the tool from making it again. */
static void drop_dead_links(int folder, const char *source)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_DIR DIR *listing = fd < 0 ? NULL : must(fdopendir(fd));
    const struct dirent *item;
    for (size_t i = 0; listing && i < MAX_LINKS && (item = readdir(listing)); i++) {
        char text[PATH_MAX] = "";
        AUTO_FREE char *target = text_format("%s/%s", source, item->d_name);
        if (readlinkat(folder, item->d_name, text, sizeof(text) - 1) > 0 &&
            strcmp(text, target) == 0 && access(target, F_OK) < 0)
            (void)unlinkat(folder, item->d_name, 0);
    }
}

static void add_links(struct seeding *seeding, const char *path, const char *source)
{
    const char *name = basename(path);
    AUTO_FD int folder =
        access(source, F_OK) < 0 && strchr(path, '/') ? -ENOENT : open_parent(seeding->cache, path);
    if (folder < 0)
        return;
    if (strcmp(name, "*") != 0) {
        add_link(seeding, folder, name, source);
        return;
    }
    drop_dead_links(folder, source);
    AUTO_DIR DIR *listing = opendir(source);
    const struct dirent *item;
    for (size_t i = 0; listing && i < MAX_LINKS && (item = readdir(listing)); i++) {
        AUTO_FREE char *target = text_format("%s/%s", source, item->d_name);
        if (!preset_list_has(seeding->own, item->d_name))
            add_link(seeding, folder, item->d_name, target);
    }
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Judges the file that was opened, which must have no other name. */
static bool read_users_file(struct seeding *seeding, const char *path, struct buffer *content)
{
    struct stat status;
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1)
        return false;
    AUTO_FREE char *link = text_format("/proc/self/fd/%d", fd);
    AUTO_FREE char *opened = realpath(link, NULL);
    return opened && !policy_touches_credentials(opened, seeding->builder->home) &&
           is_readable(seeding, opened) && buffer_read_fd(content, fd, MAX_COPY_SIZE) == 0;
}

/* Renames the copy into place, since another run may be reading the last one. */
static void add_copy(struct seeding *seeding, const char *path, const char *source)
{
    struct stat theirs, ours;
    AUTO_FD int folder = stat(source, &theirs) < 0 ? -ENOENT : open_parent(seeding->cache, path);
    const char *name = basename(path);
    if (folder < 0 || (fstatat(folder, name, &ours, AT_SYMLINK_NOFOLLOW) == 0 &&
                       !is_later(theirs.st_mtim, ours.st_mtim)))
        return;
    AUTO_BUFFER struct buffer content = {0};
    if (!read_users_file(seeding, source, &content))
        return;
    AUTO_FREE char *draft = text_format("%s.%d", name, getpid());
    AUTO_FD int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && (buffer_write_fd(&content, fd) < 0 || renameat(folder, draft, folder, name) < 0))
        (void)unlinkat(folder, draft, 0);
}

static void add_each(struct seeding *seeding, const struct json *object,
                     void (*add)(struct seeding *, const char *path, const char *source))
{
    JSON_FOREACH(item, object, JSON_OBJECT) {
        AUTO_FREE char *source = find_users_path(item->text, seeding->builder->home);
        if (source)
            add(seeding, item->key, source);
    }
}

void preset_seed(struct policy_builder *builder, const struct json *root, const char *cache)
{
    AUTO_FD int folder = open(cache, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct seeding seeding = {builder, json_member(root, "own"), folder};
    add_each(&seeding, json_member(root, "links"), add_links);
    if (!builder->home || !path_is_within(builder->cwd, builder->home))
        add_each(&seeding, json_member(root, "linksOutsideHome"), add_links);
    add_each(&seeding, json_member(root, "copies"), add_copy);
    policy_free(seeding.policy);
}
