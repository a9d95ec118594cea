#include "supervisor/checkout/version.h"

#include "policy/base/map.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/checkout/own_change.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>
#include <signal.h>

enum {
    MAX_FILES_BEHIND_LINK = 4096,
};

void version_free(struct version *version)
{
    buffer_free(&version->bytes);
}

enum version_kind version_kind_of_file(mode_t mode)
{
    return mode & S_IXUSR ? VERSION_PROGRAM : VERSION_FILE;
}

bool version_equals(const struct version *one, const struct version *other)
{
    return one->kind == other->kind && one->bytes.length == other->bytes.length &&
           memcmp(buffer_text(&one->bytes), buffer_text(&other->bytes), one->bytes.length) == 0;
}

struct link_walk {
    const struct policy *policy;
    const char *folder;
    struct map paths; /* resolved */
};

static int add_target(struct link_walk *walk, const char *folder, const char *text);

static int add_item(const struct scan_item *item, void *context)
{
    struct link_walk *walk = context;
    const char *folder = walk->folder;
    int error = add_target(walk, folder, item->relative + 1);
    walk->folder = folder;
    return error < 0 ? error : SCAN_SKIP;
}

static int add_target(struct link_walk *walk, const char *folder, const char *text)
{
    AUTO_FREE char *path = tree_view_resolve(&(struct tree_view){0}, folder, text, NULL, NULL);
    struct stat status;
    if (map_find(&walk->paths, path, strlen(path)))
        return 0;
    if (walk->paths.count == MAX_FILES_BEHIND_LINK || strlen(path) >= PATH_MAX)
        return -EFBIG;
    map_insert(&walk->paths, path, strlen(path), 0);
    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) ||
        (walk->policy && !policy_may_create_in(walk->policy, path)))
        return 0;
    walk->folder = path;
    return scan_tree(AT_FDCWD, path, add_item, walk);
}

/*
 * The guard cannot take back a descriptor or a mapping, and the kernel gives no read lease while
 * one can write. The signal for a broken lease is changed to one that is ignored.
 */
static bool may_have_writer(int pin)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int fd = open(fd_path(pin, link), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0;
}

static int read_pinned(struct buffer *out, int pin)
{
    char link[FD_PATH_SIZE];
    return buffer_read_file(out, AT_FDCWD, fd_path(pin, link), VERSION_MAX_SIZE);
}

static int add_contents(struct buffer *out, const struct policy *policy, const char *path)
{
    AUTO_BUFFER struct buffer contents = {0};
    struct stat status;
    AUTO_FD int pin = own_pin(path, &status);
    if (pin == -ELOOP)
        return pin;
    if (pin >= 0 && S_ISREG(status.st_mode) &&
        (!policy || policy_check_path(policy, ACCESS_WRITE, path).allow)) {
        /* The run can read what is stored for approval. Another name of the file may be denied. */
        if (policy && (status.st_nlink > 1 || !policy_check_path(policy, ACCESS_READ, path).allow))
            return -EACCES;
        int error = policy && may_have_writer(pin) ? -ETXTBSY : read_pinned(&contents, pin);
        if (error < 0)
            return error;
    }
    buffer_format(out, "leads to %s (%zu bytes)\n", path, contents.length);
    buffer_append(out, buffer_text(&contents), contents.length);
    return out->length > VERSION_MAX_SIZE ? -EFBIG : 0;
}

int version_of_symlink(struct version *version, const struct policy *policy, const char *path,
                       const char *text)
{
    AUTO_FREE char *folder = tree_view_parent(path);
    struct link_walk walk = {policy};
    version->kind = VERSION_SYMLINK;
    buffer_format(&version->bytes, "symlink to %s (%zu characters)\n", text, strlen(text));
    int error = add_target(&walk, folder, text);
    MAP_FOREACH(target, &walk.paths)
        error = error ?: add_contents(&version->bytes, policy, target.key);
    map_clear(&walk.paths);
    return error;
}

int version_read(struct version *version, const struct policy *policy, const char *path)
{
    struct stat status;
    version->kind = VERSION_ABSENT;
    AUTO_FD int pin = own_pin(path, &status);
    if (pin < 0)
        return tree_view_is_absent(pin) ? 0 : pin;
    if (S_ISDIR(status.st_mode))
        return 0;
    if (policy && !policy_check_path(policy, ACCESS_READ, path).allow)
        return -EACCES;
    if (S_ISLNK(status.st_mode)) {
        AUTO_BUFFER struct buffer text = {0};
        return own_read_link(pin, &text)
                   ?: version_of_symlink(version, policy, path, buffer_text(&text));
    }
    version->kind = version_kind_of_file(status.st_mode);
    return read_pinned(&version->bytes, pin);
}
