#include "supervisor/guard/tree_view.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/fs/entry.h"

#include <fcntl.h>
#include <limits.h>

/* A path as the *at calls take it. */
struct at_path {
    int folder;
    const char *rest;
    int opened;
    char *path;
};

static void at_path_release(struct at_path *at)
{
    scope_close(&at->opened);
    free(at->path);
}

char *tree_view_join(const char *folder, const char *name)
{
    return text_format("%s/%s", folder[1] ? folder : "", name);
}

char *tree_view_parent(const char *path)
{
    size_t length = (size_t)(path_last_name(path) - path);
    return must(strndup(path, length > 1 ? length - 1 : length));
}

static char *translate(const char *path, const char *from, const char *to, bool is_exchange)
{
    if (from && path_is_within(path, from))
        return text_format("%s%s", to, path + strlen(from));
    if (from && path_is_within(path, to))
        return is_exchange ? text_format("%s%s", from, path + strlen(to)) : NULL;
    return copy_string(path);
}

char *tree_view_before(const struct tree_view *view, const char *path)
{
    return translate(path, view->to, view->from, view->is_exchange);
}

char *tree_view_after(const struct tree_view *view, const char *path)
{
    return translate(path, view->from, view->to, view->is_exchange);
}

bool tree_view_is_absent(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ENAMETOOLONG;
}

static int locate(const struct tree_view *view, const char *path, struct at_path *at)
{
    *at = (struct at_path){.folder = AT_FDCWD, .opened = -1, .path = tree_view_before(view, path)};
    char *rest = at->path;
    if (!rest)
        return -ENOENT;
    size_t near_length = view->near_path ? strlen(view->near_path) : 0;
    if (near_length > 1 && path_is_within(rest, view->near_path) && rest[near_length]) {
        at->folder = view->near;
        rest += near_length + 1;
    }
    while (strlen(rest) >= PATH_MAX) {
        char *cut = memrchr(rest + 1, '/', PATH_MAX - 1);
        if (!cut)
            return -ENAMETOOLONG;
        *cut = '\0';
        int next = errno_of(openat(at->folder, rest, O_PATH | O_DIRECTORY | O_CLOEXEC));
        if (next < 0)
            return next;
        scope_close(&at->opened);
        at->folder = at->opened = next;
        rest = cut + 1;
    }
    at->rest = rest;
    return 0;
}

int tree_view_open(const struct tree_view *view, const char *path, int flags)
{
    CLEANUP(at_path_release) struct at_path at;
    int error = locate(view, path, &at);
    return error ?: errno_of(openat(at.folder, at.rest, flags | O_NOFOLLOW | O_CLOEXEC));
}

int tree_view_stat(const struct tree_view *view, const char *path, struct stat *status)
{
    CLEANUP(at_path_release) struct at_path at;
    int error = locate(view, path, &at);
    return error ?: errno_of(fstatat(at.folder, at.rest, status, AT_SYMLINK_NOFOLLOW));
}

int tree_view_read(const struct tree_view *view, const char *path, struct buffer *contents)
{
    return tree_view_read_up_to(view, path, contents, TREE_VIEW_MAX_FILE_SIZE);
}

int tree_view_read_up_to(const struct tree_view *view, const char *path, struct buffer *contents,
                         size_t limit)
{
    if (view->proposed_path && strcmp(view->proposed_path, path) == 0) {
        buffer_append(contents, buffer_text(view->proposed), view->proposed->length);
        return 0;
    }
    struct stat status = {0};
    int error = tree_view_stat(view, path, &status);
    if (error < 0)
        return error;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    if ((size_t)status.st_size > limit)
        return -EFBIG;
    AUTO_FD int fd = tree_view_open(view, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? fd : buffer_read_fd(contents, fd, limit);
}

int tree_view_read_link(const struct tree_view *view, const char *path, char **text)
{
    CLEANUP(at_path_release) struct at_path at;
    int error = locate(view, path, &at);
    if (error < 0)
        return error;
    char target[PATH_MAX];
    int length = errno_of(readlinkat(at.folder, at.rest, target, sizeof(target)));
    if (length < 0)
        return length;
    *text = must(strndup(target, (size_t)length));
    return 0;
}

int64_t tree_view_birth(const struct tree_view *view, const char *path)
{
    AUTO_FD int fd = tree_view_open(view, path, O_PATH);
    return fd < 0 ? 0 : fd_birth(fd, "");
}

bool tree_view_may_hold(const struct tree_view *view, const char *folder, const char *name)
{
    AUTO_FREE char *path = tree_view_join(folder, name);
    struct stat status;
    return !tree_view_is_absent(tree_view_stat(view, path, &status));
}

char *tree_view_resolve(const struct tree_view *view, const char *base, const char *text,
                        void (*visit)(const char *path, void *context), void *context)
{
    struct buffer path = {0};
    buffer_add(&path, text[0] == '/' ? "/" : base);
    AUTO_FREE char *steps = copy_string(text);
    int links = 0;
    for (const char *at = steps; *at && !path_is_within(path.data, "/proc");) {
        const char *name = at;
        size_t length = strcspn(at, "/");
        at += length + (at[length] == '/');
        if (length == 0 || (length == 1 && name[0] == '.'))
            continue;
        if (length == 2 && name[0] == '.' && name[1] == '.') {
            path_pop(&path);
            continue;
        }
        path_push(&path, name, length);
        if (visit)
            visit(path.data, context);
        AUTO_FREE char *target = NULL;
        if (links == TREE_VIEW_MAX_LINKS || tree_view_read_link(view, path.data, &target) < 0)
            continue;
        links++;
        path_pop(&path);
        if (target[0] == '/')
            buffer_truncate(&path, 1);
        char *longer = text_format("%s/%s", target, at);
        free(steps);
        at = steps = longer;
    }
    return buffer_take(&path);
}
