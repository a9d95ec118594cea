/* Puts an old file in the store: its attributes, a copy of it, or a link that keeps its inode. */
#include "policy/base/path.h"
#include "supervisor/core/command.h"
#include "supervisor/core/session.h"
#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"
#include "supervisor/undo/guarded.h"
#include "supervisor/undo/saver.h"

#include <fcntl.h>

static uint64_t space_of(const struct stat *status)
{
    uint64_t allocated = (uint64_t)status->st_blocks * S_BLKSIZE;
    return allocated < (uint64_t)status->st_size ? allocated : (uint64_t)status->st_size;
}

static bool is_within_limit(const struct undo *undo, uint64_t size)
{
    return undo->used + size <= undo->limit;
}

static int copy(struct undo *undo, struct undo_node *node, int pin, const struct stat *status)
{
    if (!is_within_limit(undo, space_of(status)))
        return UNDO_FULL;
    char name[JOURNAL_NAME_SIZE];
    AUTO_FD int from = contents_open(pin, O_RDONLY);
    if (from < 0)
        return from;
    AUTO_FD int to = openat(undo->folder, journal_copy_name(node, name),
                            O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return last_error();
    /* The supervisor's umask is that of some caller. */
    int error = errno_of(fchmod(to, 0600)) ?: contents_copy(from, to);
    uint64_t digest = 0;
    if (error == 0)
        error = contents_digest(to, &digest) ?: journal_mark_copied(&undo->journal, node, digest);
    if (error < 0)
        (void)unlinkat(undo->folder, name, 0);
    else
        undo->used += space_of(status);
    return error;
}

static int describe(struct undo *undo, struct undo_node *node, int pin)
{
    AUTO_BUFFER struct buffer xattrs = {0};
    int error = attributes_read(pin, &xattrs);
    unsigned flags = attributes_inode_flags(pin, node->before.st_mode);
    return error ?: journal_describe(&undo->journal, node, &xattrs, flags);
}

int preserve_file(struct undo *undo, struct undo_node *node, int pin, unsigned wanted)
{
    if (!S_ISREG(node->before.st_mode))
        wanted &= ~(unsigned)NODE_COPIED;
    wanted &= ~node->marks;
    struct stat status;
    if (!wanted || fstat(pin, &status) < 0)
        return wanted ? last_error() : 0;

    /* A file's owner can change it without the permission to read it. */
    char link[FD_PATH_SIZE];
    mode_t mode = status.st_mode & ALLPERMS;
    bool is_closed = !(mode & S_IRUSR) && status.st_uid == geteuid() && geteuid() != 0;
    int error = is_closed ? journal_mark(&undo->journal, node, NODE_ALTERED) : 0;
    if (error == 0 && is_closed)
        error = errno_of(chmod(fd_path(pin, link), mode | S_IRUSR));
    if (error == 0 && (wanted & NODE_DESCRIBED))
        error = describe(undo, node, pin);
    if (error == 0 && (wanted & NODE_COPIED))
        error = copy(undo, node, pin, &status);
    if (is_closed)
        (void)chmod(fd_path(pin, link), mode);
    return error;
}

/* Returns 1 if it made a link in the store that keeps the inode, and 0 if there was one. */
static int keep(struct undo *undo, const struct undo_node *node, int pin, const struct stat *status)
{
    char link[FD_PATH_SIZE];
    char name[JOURNAL_NAME_SIZE];
    if (faccessat(undo->folder, journal_kept_name(node, name), F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    uint64_t size = node->marks & NODE_COPIED ? 0 : space_of(status);
    if (!is_within_limit(undo, size))
        return UNDO_FULL;
    if (linkat(AT_FDCWD, fd_path(pin, link), undo->folder, name, AT_SYMLINK_FOLLOW) < 0)
        return last_error();
    undo->used += size;
    return 1;
}

/* Only an inherited descriptor can write to a file without that file being copied first. */
static bool is_inherited(const struct session *session, const struct stat *status)
{
    return inherited_allows(session->undo->inherited, status, true, ACCESS_WRITE);
}

/*
 * A hard link in the store is enough for a file that is losing its only name. A file with other old
 * names needs a copy, as it can be written through them, and a link, to rejoin them in an undo.
 */
static int save_lost(struct session *session, struct loss *loss, int pin, bool lives_on)
{
    struct undo *undo = session->undo;
    struct undo_node *node = loss->node;
    mode_t type = loss->status.st_mode;
    bool is_shared = !S_ISDIR(type) && node->before.st_nlink > 1;
    bool link_will_do = !S_ISDIR(type) && !is_shared && !lives_on && loss->status.st_nlink == 1 &&
                        !(node->marks & NODE_COPIED) && !is_inherited(session, &loss->status);
    int kept = link_will_do ? keep(undo, node, pin, &loss->status) : -EPERM;
    if (kept < 0) {
        int error = preserve_file(undo, node, pin, NODE_DESCRIBED | NODE_COPIED);
        if (error < 0)
            return error;
        if (is_shared)
            kept = keep(undo, node, pin, &loss->status);
    }
    loss->was_just_kept = kept > 0;
    /* With no link in the store, a new mode can be taken back only if the other names are found. */
    bool differs =
        is_shared && kept < 0 && (node->marks & NODE_ALTERED) && type != node->before.st_mode;
    return journal_mark(&undo->journal, node, NODE_DROPPED | (differs ? NODE_WRITTEN : 0));
}

int preserve_loss(struct session *session, struct undo_place place, struct loss *loss,
                  bool lives_on)
{
    int error = originals_record_name(session->undo, place, &loss->node);
    if (error < 0)
        return error;
    AUTO_FD int pin =
        openat(place.folder, path_last_name(place.path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (pin < 0 || fstat(pin, &loss->status) < 0)
        return errno == ENOENT ? 0 : last_error();
    loss->place = place;
    if (!loss->node)
        return 0;
    /* Whoever has a deleted file open can write to it, and no guard watches it any more. */
    lives_on = lives_on || guarded_place(place.folder, place.path, policy_home(session->policy));
    return save_lost(session, loss, pin, lives_on);
}

/* This ignores the call's result: a call can fail and yet have replaced the file. */
void preserve_settle(struct undo *undo, const struct loss *loss)
{
    if (!loss->status.st_mode)
        return;
    const char *name = path_last_name(loss->place.path);
    struct identity key = identity_of(&loss->status);
    struct stat now;
    int error = contents_status(loss->place.folder, name, &now);
    if (error < 0 && error != -ENOENT)
        return;
    if (error == 0 && identity_is(key, &now)) {
        char kept[JOURNAL_NAME_SIZE];
        if (loss->was_just_kept &&
            unlinkat(undo->folder, journal_kept_name(loss->node, kept), 0) == 0)
            undo->used -= loss->node->marks & NODE_COPIED ? 0 : space_of(&loss->status);
        return;
    }
    if (!loss->node)
        room_withdraw(&undo->journal.room, ROOM_PER_NEW_NAME + strlen(name));
    /* FUSE leaves a hidden name out of the link count. */
    bool was_last = S_ISDIR(loss->status.st_mode) ||
                    (loss->status.st_nlink == 1 && !originals_is_hidden_name(name));
    if (!was_last || loss->was_just_kept)
        return;
    map_remove(&undo->made, &key, sizeof(key));
    /* Without this record, an undo would overwrite a new file that reuses the inode number. */
    if (loss->node && (error = journal_mark(&undo->journal, loss->node, NODE_GONE)) < 0)
        undo->failure = error;
}
