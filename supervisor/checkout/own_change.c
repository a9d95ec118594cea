#include "supervisor/checkout/own_change.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

static int pin_exactly(const char *path, unsigned flags)
{
    struct open_how how = {O_PATH | O_CLOEXEC | flags, 0, RESOLVE_NO_SYMLINKS};
    return (int)syscall(__NR_openat2, AT_FDCWD, path, &how, sizeof(how));
}

int own_pin(const char *path, struct stat *status)
{
    AUTO_FD int pin = pin_exactly(path, O_NOFOLLOW);
    return pin < 0 || fstat(pin, status) < 0 ? last_error() : take_fd(&pin);
}

int own_read_link(int pin, struct buffer *text)
{
    char bytes[PATH_MAX];
    ssize_t length = readlinkat(pin, "", bytes, sizeof(bytes));
    if (length < 0)
        return last_error();
    buffer_append(text, bytes, (size_t)length);
    return 0;
}

struct own_mark own_mark_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 ? (struct own_mark){0}
                                    : (struct own_mark){status.st_ino, status.st_ctim};
}

bool own_mark_holds(struct own_mark mark, const char *path)
{
    struct own_mark now = own_mark_of(path);
    return memcmp(&now, &mark, sizeof(mark)) == 0;
}

int own_find_entry(struct entry *entry, const char *path)
{
    AUTO_FREE char *folder = tree_view_parent(path);
    entry_release(entry);
    *entry = ENTRY_NONE;
    entry->parent = pin_exactly(folder, O_DIRECTORY);
    if (entry->parent < 0)
        return last_error();
    entry->path = copy_string(path);
    (void)snprintf(entry->name, sizeof(entry->name), "%s", path_last_name(path));
    entry->exists = fstatat(entry->parent, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) == 0;
    return 0;
}

static int fill(int fd, const struct own_file *file)
{
    if (file->bytes)
        return buffer_write_fd(file->bytes, fd);
    ssize_t count;
    for (off_t at = 0; (count = sendfile(fd, file->fd, &at, INT_MAX)) > 0;)
        continue;
    return errno_of(count);
}

static int make(const struct change *change)
{
    const struct own_file *file = change->context;
    const struct entry *entry = change->entry;
    mode_t permissions = file->mode & ACCESSPERMS;
    if (S_ISLNK(file->mode))
        return errno_of(symlinkat(change->link_text, entry->parent, entry->name));
    if (S_ISDIR(file->mode))
        return errno_of(mkdirat(entry->parent, entry->name, permissions)
                            ?: fchmodat(entry->parent, entry->name, file->mode & ALLPERMS, 0));
    AUTO_FD int fd = openat(entry->parent, entry->name, change->flags | O_CLOEXEC, S_IRUSR);
    int error = fd < 0 ? last_error() : fill(fd, file);
    /* Not every file system can set these, and the contents are good without them. */
    (void)fchmod(fd, permissions);
    if (file->modified)
        (void)futimens(fd, (struct timespec[]){*file->modified, *file->modified});
    if (error < 0 && fd >= 0)
        (void)unlinkat(entry->parent, entry->name, 0);
    return error;
}

static int move(const struct change *change)
{
    return errno_of(
        renameat(change->entry->parent, change->entry->name, change->to->parent, change->to->name));
}

static int remove_entry(const struct change *change)
{
    return errno_of(unlinkat(change->entry->parent, change->entry->name, change->flags));
}

static int make_new(struct call *call, const char *path, const struct own_file *file,
                    enum admission admission)
{
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = own_find_entry(&entry, path);
    if (error < 0 || entry.exists)
        return error ?: -EEXIST;
    struct change change = {
        .op = S_ISDIR(file->mode)   ? OP_MKDIR
              : S_ISLNK(file->mode) ? OP_SYMLINK
                                    : OP_WRITE,
        .entry = &entry,
        .mode = file->mode,
        .flags = S_ISREG(file->mode) ? O_WRONLY | O_CREAT | O_EXCL : 0,
        .link_text = S_ISLNK(file->mode) ? buffer_text(file->bytes) : NULL,
        .act = make,
        .context = (void *)file,
        .admission = admission,
    };
    return change_take_steps(call, &change);
}

int own_put(struct call *call, const char *path, const struct own_file *file,
            enum admission admission)
{
    if (S_ISDIR(file->mode))
        return make_new(call, path, file, admission);
    /* Another run could read a copy that had another name, even for a moment. */
    if (!policy_check_path(session_policy(call->session), ACCESS_READ, path).allow)
        return own_remove(call, path, admission, false) ?: make_new(call, path, file, admission);
    AUTO_FREE char *folder = tree_view_parent(path);
    AUTO_FREE char *copy = text_format("%s/.stile-%s", folder, call->session->id);
    int error = make_new(call, copy, file, admission);
    if (error < 0)
        return error;
    AUTO_ENTRY struct entry from = ENTRY_NONE;
    AUTO_ENTRY struct entry to = ENTRY_NONE;
    struct change change = {OP_RENAME, &from, &to, .act = move, .admission = admission};
    error = own_find_entry(&from, copy) ?: own_find_entry(&to, path) ?: change_take_steps(call, &change);
    /* The copy is ours, so it goes whatever the steps say. */
    if (error < 0 && own_remove(call, copy, admission, true) < 0)
        (void)unlinkat(from.parent, from.name, 0);
    return error;
}

int own_remove(struct call *call, const char *path, enum admission admission, bool is_new)
{
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = own_find_entry(&entry, path);
    if (error < 0 || !entry.exists)
        return error == -ELOOP || tree_view_is_absent(error) ? 0 : error;
    struct change change = {OP_DELETE,
                            &entry,
                            .flags = S_ISDIR(entry.status.st_mode) ? AT_REMOVEDIR : 0,
                            .act = remove_entry,
                            .takes_back = is_new,
                            .admission = admission};
    return change_take_steps(call, &change);
}
