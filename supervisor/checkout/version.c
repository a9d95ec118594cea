#include "supervisor/checkout/version.h"

#include "policy/base/map.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>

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

static int add_contents(struct buffer *out, const struct policy *policy, const char *path)
{
    AUTO_BUFFER struct buffer contents = {0};
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (!policy || policy_check_path(policy, ACCESS_WRITE, path).allow)) {
        /* The run can read what is stored for approval. Another name of the file may be denied. */
        if (policy && (status.st_nlink > 1 || !policy_check_path(policy, ACCESS_READ, path).allow))
            return -EACCES;
        int error = buffer_read_file(&contents, AT_FDCWD, path, VERSION_MAX_SIZE);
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
    if (lstat(path, &status) < 0)
        return tree_view_is_absent(-errno) ? 0 : last_error();
    if (S_ISDIR(status.st_mode))
        return 0;
    if (policy && !policy_check_path(policy, ACCESS_READ, path).allow)
        return -EACCES;
    if (S_ISLNK(status.st_mode)) {
        AUTO_FREE char *text = NULL;
        return tree_view_read_link(&(struct tree_view){0}, path, &text)
                   ?: version_of_symlink(version, policy, path, text);
    }
    version->kind = version_kind_of_file(status.st_mode);
    return buffer_read_file(&version->bytes, AT_FDCWD, path, VERSION_MAX_SIZE);
}
