/* The undo as an observer of changes: what it saves before each kind, and records after it. */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/fs/scan.h"
#include "supervisor/undo/guarded.h"
#include "supervisor/undo/saver.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <stdio.h>

static struct undo_place place_of(const struct entry *entry)
{
    return (struct undo_place){entry->parent, entry->path};
}

/* A file or folder that is moved to where it can change or vanish without the undo seeing it. */
struct departure {
    struct session *session;
    const char *path;
    bool enters_tmpdir; /* the supervisor deletes $TMPDIR at the end, and nothing saves it then */
    bool leaves_guard;  /* after that, any run may write to it, link to it, or hold it open */
};

static int save_departing(const struct departure *departure, struct undo_place place)
{
    struct undo *undo = departure->session->undo;
    struct loss loss = {0};
    if (!departure->enters_tmpdir && guarded_is_git_object(place.path))
        return originals_record_name(undo, place, &loss.node);
    int error = preserve_loss(departure->session, place, &loss, true);
    if (error < 0 || !loss.node || !departure->leaves_guard)
        return error;
    /* A file with other names must keep its inode, so an undo rewrites it. */
    if (!S_ISDIR(loss.status.st_mode) && loss.node->before.st_nlink > 1)
        return journal_mark(&undo->journal, loss.node, NODE_ALTERED | NODE_WRITTEN);
    *ARRAY_ADD(undo->unguarded) = loss.node; // NOLINT(bugprone-sizeof-expression)
    return 0;
}

static int save_departing_item(const struct scan_item *item, void *context)
{
    const struct departure *departure = context;
    AUTO_FREE char *path = text_format("%s%s", departure->path, item->relative);
    return save_departing(departure, (struct undo_place){item->parent, path});
}

/* In $TMPDIR or a throwaway place. */
static bool is_private(const struct session *session, const char *path)
{
    return policy_check_path(session->policy, ACCESS_READ, path).rule->kind == RULE_PRIVATE;
}

static int before_move(struct session *session, const struct entry *from, const struct entry *to,
                       bool leaves_guard, struct undo_node **node)
{
    int error = originals_record_name(session->undo, place_of(from), node);
    if (error < 0 || !fd_same_mount(from->parent, to->parent))
        return error;
    struct departure departure = {session, from->path};
    departure.enters_tmpdir = is_private(session, to->path) && !is_private(session, from->path);
    departure.leaves_guard = *node && (leaves_guard || guarded_place(from->parent, from->path,
                                                                     policy_home(session->policy)));
    if (!departure.enters_tmpdir && !departure.leaves_guard)
        return 0;
    error = save_departing(&departure, place_of(from));
    if (error < 0 || !S_ISDIR(from->status.st_mode))
        return error;
    return scan_tree(from->parent, from->name, save_departing_item, &departure);
}

/* Two hard links are not one name: on overlayfs and FUSE, a rename between them can remove one. */
static bool are_one_name(const struct entry *from, const struct entry *to)
{
    if (!to->exists || !identity_is(identity_of(&from->status), &to->status))
        return false;
    return strcmp(from->path, to->path) == 0 || S_ISDIR(from->status.st_mode) ||
           (from->status.st_nlink == 1 && to->status.st_nlink == 1);
}

static int before_rename(struct session *session, const struct change *change)
{
    struct undo *undo = session->undo;
    const struct entry *from = change->entry;
    const struct entry *to = change->to;
    if (are_one_name(from, to))
        return 0;
    /* The guard renames by putting a copy in place, so the source file is lost as well. */
    int error = change->is_taken_over
                    ? preserve_loss(session, place_of(from), &undo->losses[1], false)
                    : before_move(session, from, to, change->leaves_guard, &undo->moved);
    struct undo_node *other;
    if (error == 0 && (change->flags & RENAME_EXCHANGE))
        return before_move(session, to, from, change->leaves_guard, &other);
    return error ?: preserve_loss(session, place_of(to), &undo->losses[0], false);
}

/* Devices and the kernel's files hold nothing to save, and the command's output is the user's. */
static bool needs_no_saving(const struct session *session, const struct change *change)
{
    const struct entry *entry = change->entry;
    return S_ISCHR(entry->status.st_mode) || S_ISBLK(entry->status.st_mode) ||
           path_is_within(entry->path, "/proc") || path_is_within(entry->path, "/sys") ||
           (change->op == OP_WRITE &&
            (entry->exists && inherited_allows(session->undo->inherited, &entry->status,
                                               entry->through_procfs, ACCESS_WRITE)));
}

static int before_edit(struct session *session, const struct change *change)
{
    struct entry *entry = change->entry;
    if (needs_no_saving(session, change))
        return 0;
    int pin = entry->object;
    AUTO_FD int opened = -1; /* not entry_pin, which would change how open.c opens the file */
    if (pin < 0 &&
        (pin = opened = openat(entry->parent, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return last_error();
    bool writes = change->op == OP_WRITE;
    char link[FD_PATH_SIZE];
    if (writes && (!S_ISREG(entry->status.st_mode) ||
                   (faccessat(AT_FDCWD, fd_path(pin, link), W_OK, AT_EACCESS) < 0 &&
                    (errno == EACCES || errno == EROFS))))
        return 0; /* the call will fail */
    struct undo_node *node;
    int error = originals_record_file(session->undo, pin, place_of(entry), &node);
    if (error < 0 || !node)
        return error;
    error = preserve_file(session->undo, node, pin, NODE_DESCRIBED | (writes ? NODE_COPIED : 0));
    return error
               ?: journal_mark(&session->undo->journal, node,
                               NODE_ALTERED | (writes ? NODE_WRITTEN : 0));
}

static int before_change(struct session *session, const struct change *change)
{
    struct undo *undo = session->undo;
    struct entry *entry = change->entry;
    struct undo_node *node;
    switch (change->op) {
    case OP_DELETE:
        return preserve_loss(session, place_of(entry), &undo->losses[0], false);
    case OP_RENAME:
        return before_rename(session, change);
    case OP_LINK:
        return originals_record_file(undo, entry->object, place_of(entry), &undo->moved)
                   ?: originals_record_name(undo, place_of(change->to), &node);
    default:
        if (change->publication) /* a new file takes the name */
            return preserve_loss(session, place_of(entry), &undo->losses[0], false);
        if (change->is_taken_over) /* a staged open, which leaves the real file alone for now */
            return 0;
        return entry->exists ? before_edit(session, change)
                             : originals_record_name(undo, place_of(entry), &node);
    }
}

static const struct rule *rule_for(int error)
{
    if (error == UNDO_FULL || error == UNDO_JOURNAL_FULL)
        return error == UNDO_FULL ? BUILTIN(UNDO_LIMIT) : BUILTIN(UNDO_JOURNAL_CAP);
    return room_is_lacking(error) ? BUILTIN(UNDO_DISK_FULL) : BUILTIN(UNDO_UNSAVED);
}

enum observer_answer undo_before(struct call *call, struct change *change)
{
    struct undo *undo = call->session->undo;
    bool has_target = change->op == OP_RENAME || change->op == OP_LINK;
    const struct entry *named = has_target ? change->to : change->entry;
    MUTEX_LOCK(&undo->mutex);
    if (undo->folder < 0 && (!commands_want_saving(undo) ||
                             (change->op == OP_WRITE && needs_no_saving(call->session, change))))
        return OBSERVER_ALLOW;
    int error = undo->is_session ? commands_before_change(undo) : 0;
    undo->journal.is_saving = true;
    if (error == 0)
        error = undo->journal.size > UNDO_MAX_JOURNAL ? UNDO_JOURNAL_FULL : undo->failure;
    if (error == 0 && (has_target || change->publication || !named->exists)) {
        /* The end state will list the new name, even if the disk has filled up by then. */
        uint64_t bytes = ROOM_PER_NEW_NAME + strlen(path_last_name(named->path));
        error = room_promise(&undo->journal.room, undo->folder, bytes);
        undo->room_for_name = error < 0 ? 0 : bytes;
    }
    /* What an earlier command left in $TMPDIR is older than this run, but no file of the user's. */
    if (error == 0 && undo->is_session && has_target &&
        is_private(call->session, change->entry->path) != is_private(call->session, named->path))
        error = journal_set_new_since(&undo->journal, undo->session_started);
    if (error == 0)
        error = before_change(call->session, change);
    undo->journal.is_saving = false;
    if (error == 0)
        return OBSERVER_ALLOW;
    const struct rule *rule = rule_for(error);
    change->event.verdict = (struct verdict){false, rule};
    change->event.detail = rule == BUILTIN(UNDO_UNSAVED) ? strerrordesc_np(-error) : NULL;
    return OBSERVER_REFUSE;
}

/* Notes which file a name that has just been made or replaced holds. */
static int note_arrival(struct undo *undo, const struct change *change, const struct stat *status)
{
    if (undo->moved) /* the move may have given it a new inode number */
        return undo->moved->marks & NODE_GONE ? 0
                                              : journal_bind(&undo->journal, undo->moved, status);
    if (change->op == OP_RENAME)
        return 0;
    /* If a new file has a known file's inode number, that file was deleted from outside the run. */
    struct undo_node *former = journal_find_node(&undo->journal, status);
    int error =
        former && change->op != OP_LINK ? journal_mark(&undo->journal, former, NODE_GONE) : 0;
    originals_note_new(undo, status);
    return error;
}

static int after_success(struct undo *undo, const struct change *change)
{
    bool has_freed_name = change->op == OP_RENAME && !(change->flags & RENAME_EXCHANGE) &&
                          !undo->moved && !undo->losses[1].status.st_mode;
    if (has_freed_name)
        room_withdraw(&undo->journal.room, ROOM_PER_NEW_NAME + strlen(change->entry->name));
    int error = 0;
    for (size_t i = 0; error == 0 && i < undo->unguarded.count; i++)
        error = journal_mark(&undo->journal, undo->unguarded.items[i], NODE_GONE | NODE_DISOWNED);
    const struct entry *named = change->to ?: change->entry;
    struct stat status;
    if (error < 0 || (named->exists && change->op != OP_RENAME) ||
        fstatat(named->parent, named->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error;
    return note_arrival(undo, change, &status);
}

void undo_after(struct call *call, struct change *change, int result)
{
    struct undo *undo = call->session->undo;
    bool was_saved = result >= 0 && !change->publication && undo->folder >= 0;
    int error = was_saved ? after_success(undo, change) : 0;
    if (error < 0)
        undo->failure = error;
    for (size_t i = 0; i < COUNT_OF(undo->losses); i++)
        preserve_settle(undo, &undo->losses[i]);
    if (result < 0)
        room_withdraw(&undo->journal.room, undo->room_for_name);
    memset(undo->losses, 0, sizeof(undo->losses));
    undo->moved = NULL;
    undo->unguarded.count = 0;
    undo->room_for_name = 0;
    mutex_unlock(&undo->mutex);
}
