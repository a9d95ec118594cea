/*
 * Tells the files that are older than the run from those that it created, and records the old ones
 * in the journal. An old file can reach a new folder or a touched name only by a rename or link,
 * and those record it. So an unrecorded file in such a place is new, and any other has not moved.
 */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/fs/entry.h"
#include "supervisor/fs/scan.h"
#include "supervisor/undo/contents.h"
#include "supervisor/undo/saver.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

enum {
    HIDDEN_NAME_DIGITS = 16, /* at least */
};

void originals_note_new(struct undo *undo, const struct stat *status)
{
    struct identity key = identity_of(status);
    if (undo->made.count < UNDO_MAX_MADE && !journal_find_node(&undo->journal, status))
        map_insert(&undo->made, &key, sizeof(key), 1);
}

static bool is_tracked(const struct undo *undo, const struct stat *status, struct undo_node **node)
{
    struct identity key = identity_of(status);
    *node = journal_find_node(&undo->journal, status);
    return (*node && ((*node)->origin || (*node)->id == 1)) || identity_is(undo->tmpdir, status) ||
           map_find(&undo->made, &key, sizeof(key));
}

/*
 * Without index=on, overlayfs gives the hard links of a lower layer one inode number only until one
 * is changed. That name then becomes a separate file. Force this now with a change that alters
 * nothing, so that the journal never mistakes two files for one.
 */
static int separate_lower_link(int pin, const struct stat *status)
{
    char link[FD_PATH_SIZE];
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, status->st_mtim};
    int error = errno_of(utimensat(AT_FDCWD, fd_path(pin, link), times, 0));
    /* This works on the files of others too, but would clear their privileges. */
    if (error == -EPERM && !(status->st_mode & (S_ISUID | S_ISGID)) &&
        getxattr(link, "security.capability", NULL, 0) < 0)
        error = errno_of(fchownat(pin, "", -1, -1, AT_EMPTY_PATH));
    return error == -EROFS ? 0 : error;
}

/* The status of a pinned file that is about to be changed, with the inode number that it keeps. */
static int settled_status(const struct undo *undo, int pin, struct stat *status)
{
    struct statfs filesystem;
    struct undo_node *node;
    int error = contents_status(pin, "", status);
    if (error < 0 || S_ISDIR(status->st_mode) || status->st_nlink < 2 ||
        is_tracked(undo, status, &node) || fstatfs(pin, &filesystem) < 0 ||
        filesystem.f_type != OVERLAYFS_SUPER_MAGIC)
        return error;
    return separate_lower_link(pin, status) ?: contents_status(pin, "", status);
}

bool originals_is_hidden_name(const char *name)
{
    const char *prefix = name[0] && name[1] == 'f' ? ".fuse_hidden" : ".nfs";
    if (!text_starts_with(name, prefix))
        return false;
    const char *number = name + strlen(prefix);
    return strlen(number) >= HIDDEN_NAME_DIGITS && !number[strspn(number, "0123456789abcdef")];
}

/* Records what `name` holds in `folder`, which is NULL if the run made it. */
static int record_entry(struct undo *undo, const struct undo_node *folder, const char *name,
                        const struct stat *status, int pin, struct undo_node **node)
{
    struct journal *journal = &undo->journal;
    const struct undo_slot *slot = folder ? journal_find_slot(journal, folder, name) : NULL;
    *node = journal_find_node(journal, status);
    if (!folder || (slot && (slot->marks & SLOT_TOUCHED))) {
        originals_note_new(undo, status);
        return 0;
    }
    if (!slot && originals_is_hidden_name(name) &&
        time_as_number(status->st_ctim) >= journal->started)
        return journal_add_slot(journal, folder, name, NULL, SLOT_TOUCHED);
    if (slot && !*node) { /* replaced from outside, or renumbered as overlayfs copied it up */
        if (!slot->original || ((slot->original->before.st_mode ^ status->st_mode) & S_IFMT))
            return -ESTALE;
        *node = slot->original;
        return journal_bind(journal, *node, status);
    }
    if (*node && S_ISDIR(status->st_mode) && ((*node)->origin || (*node)->id == 1))
        return 0; /* mounted in two places, or moved from outside */
    AUTO_BUFFER struct buffer text = {0};
    int error = !*node && S_ISLNK(status->st_mode) ? contents_read_link(pin, &text) : 0;
    if (error == 0 && !*node)
        error = journal_add_node(journal, status, buffer_text(&text), node);
    return error ?: journal_add_slot(journal, folder, name, *node, 0);
}

/* Opens the folder at the first `length` bytes of a resolved path, however long. */
static int open_folder(const char *path, size_t length)
{
    AUTO_FREE char *copy = must(strndup(path, length));
    AUTO_FD int folder = errno_of(open("/", O_PATH | O_CLOEXEC));
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name && folder >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int next = errno_of(openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        close(folder);
        folder = next;
    }
    return take_fd(&folder);
}

static size_t folder_length(const char *path)
{
    return (size_t)(strrchr(path, '/') - path);
}

struct ancestor {
    struct stat status;
    const char *name;
};

/* Climbs to the first folder that is known. `path` is cut into the names on the way. */
static int climb(struct undo *undo, int folder, char *path, struct buffer *passed,
                 struct undo_node **node)
{
    AUTO_FD int above = -1;
    for (;;) {
        struct ancestor ancestor;
        if (fstat(folder, &ancestor.status) < 0)
            return last_error();
        if (is_tracked(undo, &ancestor.status, node))
            return 0;
        if (!*path)
            return undo->journal.nodes.count
                       ? -ESTALE
                       : journal_add_node(&undo->journal, &ancestor.status, "", node);
        size_t length = folder_length(path);
        path[length] = '\0';
        ancestor.name = path + length + 1;
        buffer_append(passed, &ancestor, sizeof(ancestor));
        int next = errno_of(openat(folder, "..", O_PATH | O_CLOEXEC));
        if (next == -EACCES)
            next = open_folder(path, length);
        scope_close(&above);
        if (next < 0)
            return next;
        folder = above = next;
    }
}

/* The node of the folder at the first `length` bytes of `path`, or NULL if the run made it. */
static int record_folder(struct undo *undo, int folder, const char *path, size_t length,
                         struct undo_node **node)
{
    AUTO_FREE char *names = must(strndup(path, length));
    AUTO_BUFFER struct buffer passed = {0};
    int error = climb(undo, folder, names, &passed, node);
    for (size_t left = passed.length; error == 0 && left; left -= sizeof(struct ancestor)) {
        struct ancestor ancestor;
        memcpy(&ancestor, passed.data + left - sizeof(ancestor), sizeof(ancestor));
        error = record_entry(undo, *node, ancestor.name, &ancestor.status, -1, node);
    }
    return error;
}

static int record_file(struct undo *undo, int pin, const struct stat *status,
                       struct undo_place place, struct undo_node **node)
{
    const char *name = path_last_name(place.path);
    size_t length = folder_length(place.path);
    AUTO_FD int opened = -1;
    if (place.folder < 0 && (place.folder = opened = open_folder(place.path, length)) < 0)
        return opened;
    struct undo_node *folder;
    int error = record_folder(undo, place.folder, place.path, length, &folder);
    if (error < 0)
        return error;
    struct stat named;
    if (folder && (fstatat(place.folder, name, &named, AT_SYMLINK_NOFOLLOW) < 0 ||
                   !identity_is(identity_of(status), &named)))
        return -ESTALE;
    return record_entry(undo, folder, name, status, pin, node);
}

int originals_record_file(struct undo *undo, int pin, struct undo_place place,
                          struct undo_node **node)
{
    struct stat status;
    int error = settled_status(undo, pin, &status);
    if (error < 0)
        return error;
    if (!is_tracked(undo, &status, node) && status.st_nlink > 0)
        return S_ISDIR(status.st_mode) ? record_folder(undo, pin, place.path,
                                                       place.path[1] ? strlen(place.path) : 0, node)
                                       : record_file(undo, pin, &status, place, node);
    if (!*node || S_ISDIR(status.st_mode) || (*node)->before.st_nlink < 2 || place.path[0] != '/')
        return 0;
    /* Record each hard link that is used, in case the file system separates it from the others. */
    struct undo_node *same;
    error = record_file(undo, pin, &status, place, &same);
    bool has_lost_name =
        error == -ESTALE || error == -ENOENT || error == -ENOTDIR || error == -EACCES;
    return has_lost_name ? 0 : error;
}

int originals_record_name(struct undo *undo, struct undo_place place, struct undo_node **node)
{
    const char *name = path_last_name(place.path);
    struct stat status;
    *node = NULL;
    if (fstat(place.folder, &status) == 0 && status.st_nlink == 0)
        return 0; /* nothing can be made in a deleted folder */
    struct undo_node *folder;
    int error = record_folder(undo, place.folder, place.path, folder_length(place.path), &folder);
    if (error < 0)
        return error;
    AUTO_FD int pin = errno_of(openat(place.folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (pin >= 0)
        error = settled_status(undo, pin, &status)
                    ?: record_entry(undo, folder, name, &status, pin, node);
    else if (pin != -ENOENT)
        error = pin;
    if (error < 0 || !folder)
        return error;
    return journal_add_slot(&undo->journal, folder, name, NULL, SLOT_TOUCHED);
}

static bool lacks_links(const struct undo *undo, const struct undo_node *node)
{
    char name[JOURNAL_NAME_SIZE];
    return !S_ISDIR(node->before.st_mode) && node->before.st_nlink > 1 &&
           (node->marks & (NODE_DROPPED | NODE_GONE)) == NODE_DROPPED &&
           faccessat(undo->folder, journal_kept_name(node, name), F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

static int record_link(const struct scan_item *item, void *context)
{
    struct undo *undo = context;
    struct stat status;
    if (item->type == DT_DIR)
        return faccessat(item->parent, item->name, R_OK | X_OK, AT_EACCESS) < 0 ? SCAN_SKIP : 0;
    if (fstatat(item->parent, item->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    struct undo_node *node = journal_find_node(&undo->journal, &status);
    if (!node || !lacks_links(undo, node))
        return 0;
    const char *cwd = undo->journal.cwd;
    AUTO_FREE char *path = text_format("%s%s", cwd[1] ? cwd : "", item->relative);
    (void)originals_record_name(undo, (struct undo_place){item->parent, path}, &node);
    return 0;
}

bool originals_lack_links(const struct undo *undo)
{
    for (size_t i = 0; i < undo->journal.nodes.count; i++)
        if (lacks_links(undo, undo->journal.nodes.items[i]))
            return true;
    return false;
}

void originals_find_links(struct undo *undo)
{
    (void)scan_tree(AT_FDCWD, undo->journal.cwd, record_link, undo);
}
