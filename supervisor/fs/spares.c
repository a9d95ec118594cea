#include "supervisor/fs/spares.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/sha256.h"
#include "policy/base/text.h"
#include "policy/match/lone_names.h"
#include "supervisor/core/landlock.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/scan.h"
#include "supervisor/fs/tmpdir.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define STORE "%s/spares"

enum {
    MAX_MISSING = 8,  /* beyond this the supervisor is quicker to start */
    FOLDERS_EACH = 2, /* the second is for a run that moves the first away */
    FILES = 8,
    LOCK_MILLISECONDS = 50,
};

struct name {
    char *path;
    char *folder;
    char *spares[FOLDERS_EACH]; /* in the store */
    bool is_missing;
    bool is_exact;           /* a spare would be just like a folder that is made there */
    atomic_bool was_refused; /* a rename or link got EXDEV, and no copy has followed */
    atomic_bool was_unreadable;
};

struct spares {
    int store; /* with a shared flock, which keeps spares_sweep away */
    struct name names[LONE_NAMES_MOST];
    size_t count;
    atomic_int files[FILES];
    size_t file_count;
    struct identity ruled[(LONE_NAMES_MOST * (FOLDERS_EACH + 1)) + FILES];
    size_t ruled_count;
};

static struct name *find_name(struct spares *spares, const char *path)
{
    for (size_t i = 0; spares && i < spares->count; i++)
        if (strcmp(spares->names[i].path, path) == 0)
            return &spares->names[i];
    return NULL;
}

/* Landlock keeps an inode that has a rule, so no other file gets its number. */
static bool is_readable(const struct spares *spares, const struct stat *status)
{
    for (size_t i = 0; i < spares->ruled_count; i++)
        if (identity_is(spares->ruled[i], status))
            return true;
    return S_ISLNK(status->st_mode) || S_ISSOCK(status->st_mode);
}

static void check_readable(const struct spares *spares, struct name *name)
{
    struct stat status;
    if (name && lstat(name->path, &status) == 0 && !is_readable(spares, &status))
        name->was_unreadable = true;
}

static int open_folder(int parent, const char *name)
{
    return errno_of(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

/* Whether a folder is the user's, and has no group, ACL or label to hand down. */
static bool is_plain(int folder)
{
    struct stat status;
    return fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
           status.st_gid == getegid() && !(status.st_mode & S_ISGID) &&
           flistxattr(folder, NULL, 0) == 0;
}

/* These file systems have O_TMPFILE and RENAME_NOREPLACE. A btrfs subvolume is its own device. */
static bool can_move_between(int store, int folder)
{
    struct statfs filesystem;
    struct stat one, other;
    if (fstatfs(store, &filesystem) < 0 || fstat(store, &one) < 0 || fstat(folder, &other) < 0)
        return false;
    unsigned type = (unsigned)filesystem.f_type;
    return one.st_dev == other.st_dev && fd_same_mount(store, folder) &&
           (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
            type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC);
}

/* A dry run makes nothing, and looks at the folder in which the store would be made. */
static int open_store(const struct session *session)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_format(&path, STORE, session->state_folder);
    if (!session->is_dry_run)
        (void)mkdir(path.data, S_IRWXU);
    while (session->is_dry_run && path.length > 1 && access(path.data, F_OK) < 0)
        path_pop(&path);
    AUTO_FD int store = open_folder(AT_FDCWD, path.data);
    if (!is_plain(store))
        return -1;
    /* A sweep is soon over. But any run can lock the folder too, so the wait has an end. */
    for (int i = 0; i < LOCK_MILLISECONDS; i++, poll(NULL, 0, 1))
        if (session->is_dry_run || flock(store, LOCK_SH | LOCK_NB) == 0)
            return take_fd(&store);
    return -1;
}

/* Returns false if the name needs the supervisor to judge reads. */
static bool add_name(struct spares *spares, const struct lone_name *lone)
{
    AUTO_FREE char *path = must(strndup(lone->grant, lone->length));
    const char *last = path_last_name(path);
    struct stat status;
    if (lone->is_missing && ((lone->may_be_file && strchr(last + 1, '.')) ||
                             (lstat(path, &status) == 0 && !S_ISDIR(status.st_mode))))
        return false;
    if (lone->is_missing && lone->may_be_file)
        spares->file_count = FILES;
    if (find_name(spares, path))
        return true;
    struct name *name = &spares->names[spares->count++];
    char key[SHA256_HEX_SIZE];
    sha256_hex(path, lone->length, key);
    for (int i = 0; i < FOLDERS_EACH; i++)
        name->spares[i] = text_format("%s.%d", key, i);
    name->folder = must(strndup(path, last - path > 1 ? (size_t)(last - path) - 1 : 1));
    name->path = TAKE(path);
    name->is_missing = lone->is_missing;
    AUTO_FD int folder = open_folder(AT_FDCWD, name->folder);
    name->is_exact = is_plain(folder) && can_move_between(spares->store, folder);
    return name->is_exact || !name->is_missing;
}

void spares_plan(struct session *session)
{
    struct lone_name lone[LONE_NAMES_MOST];
    size_t count = session->state_folder ? policy_lone_names(session->policy, lone) : 0;
    if (count == 0)
        return;
    struct spares *spares = session->files->spares = NEW(struct spares);
    spares->store = open_store(session);
    for (size_t i = 0; i < FILES; i++)
        spares->files[i] = -1;
    bool is_served = true;
    for (size_t i = 0; is_served && i < count; i++)
        is_served = add_name(spares, &lone[i]);
    size_t missing = 0;
    for (size_t i = 0; i < spares->count; i++)
        missing += spares->names[i].is_missing;
    if (!is_served || missing > MAX_MISSING)
        spares_drop(session);
}

int spares_store(const struct session *session)
{
    return session->files->spares ? session->files->spares->store : -1;
}

bool spares_cover(const struct session *session, const char *folder)
{
    const struct spares *spares = session->files->spares;
    for (size_t i = 0; spares && i < spares->count; i++)
        if (spares->names[i].is_missing && strcmp(spares->names[i].folder, folder) == 0)
            return true;
    return false;
}

/* A folder that has gone meanwhile needs no rule. */
static int give_rule(struct spares *spares, int fd, int ruleset, uint64_t rights)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    spares->ruled[spares->ruled_count++] = identity_of(&status);
    return landlock_allow(ruleset, fd, rights);
}

/* The name itself comes last, as another run may put a spare there at any time. */
static int make_folders(struct spares *spares, const struct name *name, int ruleset,
                        uint64_t rights)
{
    int error = 0;
    for (size_t i = 0; error == 0 && name->is_missing && i < FOLDERS_EACH; i++) {
        if (mkdirat(spares->store, name->spares[i], S_IRWXU) < 0 && errno != EEXIST)
            return last_error();
        AUTO_FD int spare = open_folder(spares->store, name->spares[i]);
        error = give_rule(spares, spare, ruleset, rights);
    }
    AUTO_FD int present = open(name->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return error ?: give_rule(spares, present, ruleset, rights);
}

int spares_make(struct session *session, int ruleset, uint64_t rights)
{
    struct spares *spares = session->files->spares;
    int error = 0;
    for (size_t i = 0; error == 0 && i < spares->count; i++)
        error = make_folders(spares, &spares->names[i], ruleset, rights);
    for (size_t i = 0; error == 0 && i < spares->file_count; i++) {
        int fd = openat(spares->store, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
        spares->files[i] = fd;
        error = fd < 0 ? last_error() : give_rule(spares, fd, ruleset, rights);
    }
    return error;
}

static int stop_at_first(const struct scan_item *item, void *context)
{
    (void)item, (void)context;
    return -ENOTEMPTY;
}

static bool is_fit_as_spare(const struct spares *spares, int folder)
{
    struct stat status;
    return is_plain(folder) && fstat(folder, &status) == 0 && is_readable(spares, &status) &&
           scan_tree(folder, ".", stop_at_first, NULL) == 0;
}

/* Gives a spare that is in place the mode and times of a new file. */
static int renew(const struct change *change, int spare, mode_t allowed)
{
    char link[FD_PATH_SIZE];
    mode_t mode = change->mode & allowed & ~call_umask(change->call);
    return errno_of(chmod(fd_path(spare, link), mode)) ?: errno_of(utimes(link, NULL));
}

static int place_folder(const struct spares *spares, const struct name *name,
                        const struct change *change)
{
    const struct entry *entry = change->entry;
    for (size_t i = 0; i < FOLDERS_EACH; i++) {
        AUTO_FD int spare = open_folder(spares->store, name->spares[i]);
        if (is_fit_as_spare(spares, spare) &&
            renameat2(spares->store, name->spares[i], entry->parent, entry->name,
                      RENAME_NOREPLACE) == 0)
            return renew(change, spare, ACCESSPERMS | S_ISVTX);
    }
    return change->act(change);
}

/* The act opens the pinned spare. The mode comes afterwards, since it may forbid that open. */
static int place_file(struct spares *spares, const struct change *change)
{
    struct entry *entry = change->entry;
    AUTO_FD int spare = -1;
    for (size_t i = 0; spare < 0 && i < FILES; i++)
        spare = atomic_exchange(&spares->files[i], -1);
    char link[FD_PATH_SIZE];
    struct stat made, found;
    if (spare < 0 ||
        linkat(AT_FDCWD, fd_path(spare, link), entry->parent, entry->name, AT_SYMLINK_FOLLOW) < 0)
        return change->act(change);
    AUTO_FD int pin = openat(entry->parent, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(spare, &made) < 0 || fstat(pin, &found) < 0 ||
        !identity_is(identity_of(&made), &found))
        return change->act(change);
    entry->object = take_fd(&pin);
    return change->act(change) ?: renew(change, spare, ALLPERMS);
}

static int take_back(const struct spares *spares, const struct name *name,
                     const struct change *change)
{
    const struct entry *entry = change->entry;
    AUTO_FD int folder = open_folder(entry->parent, entry->name);
    if (!is_fit_as_spare(spares, folder) ||
        renameat(entry->parent, entry->name, spares->store, name->spares[0]) < 0)
        return change->act(change);
    /* Unlike rmdir, a rename also takes a folder that something outside the run has just filled. */
    if (!is_fit_as_spare(spares, folder) && renameat2(spares->store, name->spares[0], entry->parent,
                                                      entry->name, RENAME_NOREPLACE) == 0)
        return change->act(change);
    return 0;
}

/*
 * A file that is moved or linked to a lone name brings no rule along. EXDEV makes tools copy it. If
 * the name was there at the start, only mv gets that, as another tool might just fail.
 */
static bool must_be_copied(const struct spares *spares, const struct name *name,
                           const struct entry *from, struct call *call)
{
    if (!name || is_readable(spares, &from->status))
        return false;
    return name->is_missing || (name->is_exact && S_ISDIR(from->status.st_mode) &&
                                strcmp(path_last_name(call_exe(call)), "mv") == 0);
}

int spares_act(const struct change *change)
{
    struct spares *spares = change->call->session->files->spares;
    const struct entry *entry = change->entry;
    struct name *name = find_name(spares, entry->path);
    struct name *to = change->to ? find_name(spares, change->to->path) : NULL;
    if (!name && !to)
        return change->act(change);
    if (must_be_copied(spares, to, entry, change->call)) {
        to->was_refused = true;
        return -EXDEV;
    }
    bool may_serve = name && name->is_exact && !change->is_taken_over;
    bool creates = change->is_open && !entry->exists;
    int result = !may_serve               ? change->act(change)
                 : change->op == OP_MKDIR ? place_folder(spares, name, change)
                 : creates                ? place_file(spares, change)
                 : change->op == OP_DELETE && (change->flags & AT_REMOVEDIR)
                     ? take_back(spares, name, change)
                     : change->act(change);
    if (name && !entry->exists)
        name->was_refused = false;
    check_readable(spares, name);
    check_readable(spares, to);
    return result;
}

void spares_end(struct session *session)
{
    struct spares *spares = session->files ? session->files->spares : NULL;
    for (size_t i = 0; spares && spares->ruled_count && i < spares->count; i++) {
        struct name *name = &spares->names[i];
        check_readable(spares, name);
        if (!session->options->quiet && (name->was_unreadable || name->was_refused))
            complain("%s %s; to avoid that, add --allow-write %s.tmp, which makes reads slower",
                     name->path,
                     name->was_unreadable ? "was made in a way that left it unreadable in this run"
                                          : "could not be made by a rename or a link (EXDEV)",
                     name->path);
    }
    if (spares)
        spares_drop(session);
}

void spares_drop(struct session *session)
{
    AUTO_FREE struct spares *spares = TAKE(session->files->spares);
    for (size_t i = 0; i < spares->count; i++) {
        free(spares->names[i].path);
        free(spares->names[i].folder);
        for (size_t j = 0; j < FOLDERS_EACH; j++)
            free(spares->names[i].spares[j]);
    }
    for (size_t i = 0; i < FILES; i++)
        scope_close(&(int){spares->files[i]});
    scope_close(&spares->store);
    if (!session->is_dry_run)
        spares_sweep(session->state_folder);
}

void spares_sweep(const char *state_folder)
{
    AUTO_FREE char *store = state_folder ? text_format(STORE, state_folder) : NULL;
    AUTO_FD int fd = store ? open_folder(AT_FDCWD, store) : -1;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    AUTO_DIR DIR *listing = must(fdopendir(take_fd(&fd)));
    for (const struct dirent *item; (item = readdir(listing));) {
        AUTO_FREE char *path = text_format("%s/%s", store, item->d_name);
        if (item->d_name[0] != '.')
            tmpdir_remove(path);
    }
}
