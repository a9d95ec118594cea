/*
 * If a path's folders hold no symlink, they are opened in one step, and the text of the path is
 * also its resolved form. Otherwise they are entered one by one, and we follow each link ourselves.
 */
#include "supervisor/fs/resolve.h"

#include "arch/abi.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/fs/change.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/procfs.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>

enum {
    MAX_LINKS = 40, /* as in the kernel; this also bounds the recursion */
    SCOPED = RESOLVE_BENEATH | RESOLVE_IN_ROOT,
};

struct walk {
    struct call *call;
    uint64_t resolve;
    struct buffer *hidden;
    int at;    /* where the walk stands: a folder, or at the end any file */
    int owned; /* `at`, if the walk opened it; else -1 */
    struct buffer path;
    bool is_unlinked;
    bool through_procfs;
    unsigned links;
    int root; /* what "/" means, and what ".." cannot leave */
    size_t root_length;
    bool has_met_root; /* before that, RESOLVE_NO_XDEV refuses an absolute symlink */
};

static void walk_release(struct walk *walk)
{
    scope_close(&walk->owned);
    buffer_free(&walk->path);
}

static void move_to(struct walk *walk, int fd)
{
    scope_close(&walk->owned);
    walk->at = walk->owned = fd;
    walk->is_unlinked = false;
}

static int open_path(const struct walk *walk, const char *text, int flags, uint64_t resolve)
{
    struct open_how how = {
        .flags = (uint64_t)flags | O_PATH | O_CLOEXEC,
        .resolve = resolve | (walk->resolve & RESOLVE_NO_XDEV),
    };
    return errno_of(syscall(__NR_openat2, walk->at, text, &how, sizeof(how)));
}

static int learn_path(struct walk *walk)
{
    AUTO_FREE char *path = NULL;
    int error = fd_last_path(walk->call->session, walk->at, &path, &walk->is_unlinked);
    if (error < 0)
        return error;
    buffer_truncate(&walk->path, 0);
    buffer_add(&walk->path, path);
    return 0;
}

static bool is_dot(const char *name, size_t length)
{
    return length == 1 && name[0] == '.';
}

static bool is_dot_dot(const char *name, size_t length)
{
    return length == 2 && name[0] == '.' && name[1] == '.';
}

static void extend_path(struct walk *walk, const char *name, size_t length)
{
    walk->has_met_root |= is_dot_dot(name, length);
    if (is_dot_dot(name, length))
        path_pop(&walk->path);
    else if (length && !is_dot(name, length))
        path_push(&walk->path, name, length);
}

static int jump_to_root(struct walk *walk)
{
    if (walk->resolve & RESOLVE_BENEATH)
        return -EXDEV;
    if ((walk->resolve & RESOLVE_NO_XDEV) && walk->links &&
        !((walk->has_met_root || (walk->resolve & SCOPED)) && fd_same_mount(walk->at, walk->root)))
        return -EXDEV;
    walk->has_met_root = true;
    move_to(walk, -1);
    walk->at = walk->root;
    buffer_truncate(&walk->path, walk->root_length);
    return 0;
}

/* The kernel's fs.protected_symlinks, for a link in a sticky folder that anyone can write. */
static bool is_protected_link(const struct walk *walk, const struct stat *link)
{
    struct stat folder;
    if (link->st_uid == geteuid() || fstat(walk->at, &folder) < 0 ||
        (~folder.st_mode & (S_ISVTX | S_IWOTH)) || folder.st_uid == link->st_uid)
        return false;
    AUTO_BUFFER struct buffer setting = {0};
    buffer_read_file(&setting, walk->call->session->host->proc_fd, "sys/fs/protected_symlinks",
                     NAME_MAX);
    return buffer_text(&setting)[0] != '0';
}

static int refuse_as_isolated(const struct walk *walk, const char *path, mode_t type)
{
    if (walk->hidden)
        buffer_add(walk->hidden, path);
    else
        report_event(
            walk->call,
            &(struct event){OP_READ, {false, BUILTIN(ISOLATED)}, path, .facts.type = type});
    return -EACCES;
}

/*
 * Any file can be held with O_PATH, unjudged. Once it is deleted, neither its path nor its inode
 * number shows whose it was, since the run can have had both. So in a shared folder, an isolated
 * run reaches a deleted file only by a descriptor that is really open. `folder` is /proc/PID/fd.
 */
static int check_deleted(const struct walk *walk, const char *folder, long fd)
{
    struct stat status;
    if (!scratch_is_shared(walk->call->session, walk->path.data) ||
        (fstat(walk->at, &status) == 0 && S_ISDIR(status.st_mode)))
        return 0;
    AUTO_FREE char *info = text_format("%sinfo/%ld", folder, fd);
    return procfs_holds_open(info, walk->at) ? 0
                                             : refuse_as_isolated(walk, walk->path.data, S_IFREG);
}

static int jump_through(struct walk *walk, const char *name)
{
    if (walk->resolve & RESOLVE_NO_MAGICLINKS)
        return -ELOOP;
    int fd = walk->resolve & SCOPED ? -EXDEV : open_path(walk, name, 0, 0);
    if (fd < 0)
        return fd;
    AUTO_FREE char *folder = copy_string(walk->path.data);
    move_to(walk, fd);
    int error = learn_path(walk);
    return error < 0 || !walk->is_unlinked ? error
                                           : check_deleted(walk, folder, strtol(name, NULL, 10));
}

/* Reads the symlink `name`. For a magic link of procfs, moves the walk and leaves `text` empty. */
static int follow(struct walk *walk, const char *name, struct buffer *text)
{
    struct statfs filesystem;
    if (fstatfs(walk->at, &filesystem) < 0)
        return last_error();
    if (++walk->links > MAX_LINKS || (walk->resolve & RESOLVE_NO_SYMLINKS) ||
        (filesystem.f_flags & ARCH_ST_NOSYMFOLLOW))
        return -ELOOP;

    if (filesystem.f_type == PROC_SUPER_MAGIC) {
        walk->through_procfs = true;
        int kind = procfs_link_kind(walk->call, walk->path.data, name, text);
        if (kind == LINK_MAGIC)
            return jump_through(walk, name);
        if (kind != LINK_PLAIN)
            return kind < 0 ? kind : 0;
    }

    AUTO_FREE char *link = path_absolute(walk->path.data, name);
    if (scratch_is_foreign_link(walk->call->session, link))
        return refuse_as_isolated(walk, link, S_IFLNK);

    AUTO_FREE char *target = must(malloc(PATH_MAX));
    ssize_t length = readlinkat(walk->at, name, target, PATH_MAX);
    if (length <= 0)
        return length < 0 ? last_error() : -ENOENT;
    buffer_append(text, target, (size_t)length);
    return 0;
}

static int enter_folders(struct walk *walk, const char *text);

static int enter(struct walk *walk, const char *name) /* NOLINT(misc-no-recursion) */
{
    size_t length = strlen(name);
    bool leaves_root = is_dot_dot(name, length) && walk->path.length == walk->root_length;
    int fd = open_path(walk, leaves_root ? "." : name, O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (fd >= 0) {
        bool stays_unlinked = walk->is_unlinked && is_dot(name, length);
        move_to(walk, fd);
        walk->is_unlinked = stays_unlinked;
        if (!leaves_root)
            extend_path(walk, name, length);
        return leaves_root && (walk->resolve & RESOLVE_BENEATH) ? -EXDEV : 0;
    }
    if (fd != -ELOOP)
        return fd;

    AUTO_BUFFER struct buffer target = {0};
    int error = follow(walk, name, &target);
    return error < 0 ? error : enter_folders(walk, buffer_text(&target));
}

/* -ELOOP, with the walk unmoved, if there is a symlink on the way. */
static int enter_at_once(struct walk *walk, const char *text)
{
    int fd = open_path(walk, text, O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        return fd;
    move_to(walk, fd);
    while (*text) {
        size_t length = strcspn(text, "/");
        extend_path(walk, text, length);
        text += length + strspn(text + length, "/");
    }
    return 0;
}

static int enter_folders(struct walk *walk, const char *text) /* NOLINT(misc-no-recursion) */
{
    int error = text[0] == '/' ? jump_to_root(walk) : 0;
    bool try_at_once = !(walk->resolve & SCOPED);
    while (error == 0 && *(text += strspn(text, "/"))) {
        if (try_at_once && (error = enter_at_once(walk, text)) != -ELOOP)
            return error;
        unsigned links_before = walk->links;
        AUTO_FREE char *name = must(strndup(text, strcspn(text, "/")));
        error = enter(walk, name);
        text += strlen(name);
        try_at_once = !(walk->resolve & SCOPED) && walk->links != links_before;
    }
    return error;
}

/* The entry is the file that the walk stands on. */
static int end_here(struct walk *walk, struct entry *entry)
{
    entry->object = walk->at;
    entry->borrows_object = take_fd(&walk->owned) < 0;
    if (fstat(entry->object, &entry->status) < 0)
        return last_error();
    entry->exists = true;
    entry->is_unlinked = walk->is_unlinked;
    return 0;
}

/* The entry is a name in the folder that the walk stands on. */
static int end_at_name(struct walk *walk, const char *name, struct entry *entry)
{
    if (entry->exists && (walk->resolve & RESOLVE_NO_XDEV) &&
        (entry->object = open_path(walk, name, O_NOFOLLOW, 0)) < 0)
        return take_fd(&entry->object);
    /* A name that is too long stays empty in the entry, so nothing can be made under it. */
    if (strlen(name) <= NAME_MAX)
        memcpy(entry->name, name, strlen(name) + 1);
    path_push(&walk->path, name, strlen(name));
    entry->parent = walk->at;
    entry->borrows_parent = take_fd(&walk->owned) < 0;
    return 0;
}

static int look_at(const struct walk *walk, const char *name, struct entry *entry)
{
    int error = errno_of(fstatat(walk->at, name, &entry->status, AT_SYMLINK_NOFOLLOW));
    entry->exists = error == 0;
    entry->name_too_long = error == -ENAMETOOLONG || (error == 0 && strlen(name) > NAME_MAX);
    return error == -ENOENT || error == -ENAMETOOLONG ? 0 : error;
}

/* Cuts the last component, and any slashes after it, off `text`. The caller frees it. */
static char *cut_last(struct buffer *text, bool *had_slash)
{
    size_t end = text->length;
    while (end > 0 && text->data[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && text->data[start - 1] != '/')
        start--;
    *had_slash = *had_slash || (end > 0 && end < text->length);
    char *name = must(strndup(text->data + start, end - start));
    buffer_truncate(text, end > 0 ? start : 1);
    return name;
}

static int end_at_dots(struct walk *walk, const char *name, const struct lookup *lookup,
                       struct entry *entry)
{
    /* A call that makes or removes the name needs to search the folder, but never takes "..". */
    int error = !*name ? 0 : enter(walk, lookup->last == LAST_NAME ? "." : name);
    memcpy(entry->name, *name ? name : "/", (*name ? strlen(name) : 1) + 1);
    return error < 0 ? error : end_here(walk, entry);
}

/* Returns 1 if the last component was a symlink to follow, whose text is now in `text`. */
static int resolve_text(struct walk *walk, struct buffer *text, const struct lookup *lookup,
                        struct entry *entry)
{
    AUTO_FREE char *name = cut_last(text, &entry->wants_folder);
    size_t length = strlen(name);
    int error = enter_folders(walk, text->data);
    if (error < 0)
        return error;
    if (length == 0 || is_dot(name, length) || is_dot_dot(name, length))
        return end_at_dots(walk, name, lookup, entry);
    char *stand_in = scratch_private_name(walk->call->session, walk->path.data, name);
    if (stand_in) {
        free(name);
        name = stand_in;
    }
    if ((error = look_at(walk, name, entry)) < 0)
        return error;
    if (lookup->creates && entry->wants_folder)
        return -EISDIR;

    bool follows =
        lookup->last == LAST_FOLLOW || (lookup->last != LAST_NAME && entry->wants_folder);
    if (!entry->exists || !S_ISLNK(entry->status.st_mode) || !follows)
        return end_at_name(walk, name, entry);
    if (is_protected_link(walk, &entry->status))
        return -EACCES;
    buffer_truncate(text, 0);
    if ((error = follow(walk, name, text)) < 0)
        return error;
    return text->length ? 1 : end_here(walk, entry);
}

static int start(struct walk *walk, const struct path_arg *arg)
{
    walk->at = walk->root = walk->call->session->files->root_fd;
    walk->root_length = 1;
    buffer_add_char(&walk->path, '/');
    if (arg->error < 0 || arg->base < 0)
        return arg->error;

    walk->at = arg->base;
    int error = learn_path(walk);
    if (walk->resolve & SCOPED) {
        walk->root = arg->base;
        walk->root_length = walk->path.length;
    }
    if (error < 0 || !walk->is_unlinked)
        return error;
    AUTO_FREE char *folder = text_format("/proc/%d/fd", walk->call->tid);
    return check_deleted(walk, folder, arg->dirfd);
}

static int check_last(const struct entry *entry, const struct lookup *lookup)
{
    if (lookup->last == LAST_NAME)
        return 0;
    if (entry->name_too_long)
        return -ENAMETOOLONG;
    return entry->exists && entry->wants_folder && !S_ISDIR(entry->status.st_mode) ? -ENOTDIR : 0;
}

/* A file that git was told it had deleted must not be in the way of the one that replaces it. */
static void hide_if_unlinked(struct call *call, struct entry *entry)
{
    const struct change_interceptor *interceptor = call->session->files->interceptor;
    if (entry->exists && interceptor && interceptor->is_unlinked_for(call, entry->path)) {
        entry->exists = false;
        entry->status = (struct stat){0};
    }
}

static int walk_to_entry(struct call *call, const struct path_arg *arg, const struct lookup *lookup,
                         struct entry *entry)
{
    CLEANUP(walk_release)
    struct walk walk = {
        .call = call, .resolve = lookup->resolve, .hidden = lookup->hidden, .owned = -1};
    int error = start(&walk, arg);
    if (error < 0)
        return error;

    AUTO_ENTRY struct entry found = ENTRY_NONE;
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, arg->text);
    error = text.length ? 1 : end_here(&walk, &found);
    while (error > 0)
        error = resolve_text(&walk, &text, lookup, &found);
    if (error < 0 || (error = check_last(&found, lookup)) < 0)
        return error;

    found.path = buffer_take(&walk.path);
    found.through_procfs = walk.through_procfs;
    *entry = found;
    found = ENTRY_NONE;
    return 0;
}

/* A call that makes a name has no use for a file that is there, and keeps its lock for another. */
static bool needs_file_lock(const struct lookup *lookup, const struct entry *entry)
{
    return entry->exists && S_ISREG(entry->status.st_mode) &&
           (lookup->last != LAST_NAME || lookup->unlinks);
}

int resolve_entry(struct call *call, const struct path_arg *arg, const struct lookup *lookup,
                  struct entry *entry)
{
    stats_enter(call->timing, STAGE_RESOLVE);
    for (;;) {
        uint64_t seen = lock_last_removal(call);
        int error = walk_to_entry(call, arg, lookup, entry);
        if (error < 0)
            return error;
        if (!needs_file_lock(lookup, entry) ||
            lock_file(call, &entry->status, lookup->unlinks ? LOCK_EXCLUSIVE : LOCK_SHARED, seen))
            break;
        entry_release(entry);
    }
    if (lookup->creates && lookup->last == LAST_NOFOLLOW && entry->object < 0)
        hide_if_unlinked(call, entry);
    stats_enter(call->timing, STAGE_DECIDE);
    return 0;
}

int resolve_existing(struct call *call, const struct path_arg *arg, int at_flags,
                     struct entry *entry)
{
    struct lookup lookup = {at_flags & AT_SYMLINK_NOFOLLOW ? LAST_NOFOLLOW : LAST_FOLLOW};
    int error = resolve_entry(call, arg, &lookup, entry);
    if (error == 0)
        error = entry->exists ? entry_pin(entry) : -ENOENT;
    return error < 0 ? error : 0;
}

int resolve_new(struct call *call, const struct path_arg *arg, bool is_folder, struct entry *entry)
{
    int error = resolve_entry(call, arg, &(struct lookup){LAST_NAME}, entry);
    if (error < 0)
        return error;
    if (entry->name_too_long)
        return -ENAMETOOLONG;
    if (!is_folder)
        hide_if_unlinked(call, entry);
    if (entry->exists)
        return -EEXIST;
    return entry->wants_folder && !is_folder ? -ENOENT : 0;
}
