/*
 * Restores the tree, in these steps:
 * 1. Clear the slots, children first. New files are deleted. Old files that are out of place are
 *    parked: moved to a temporary name that is recorded in the journal.
 * 2. Rewrite the files that need no more space, since that frees some.
 * 3. Put each node back under its names, parents first.
 * 4. Restore the remaining contents, and the attributes.
 */
#include "supervisor/undo/restore.h"

#include "policy/base/text.h"
#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

/* The name is random, since a run that foresaw it could take it. */
static int add_parking(struct inventory *inventory, const struct item *folder,
                       struct undo_slot **slot)
{
    struct journal *journal = inventory->journal;
    uint64_t random;
    if (getentropy(&random, sizeof(random)) < 0)
        return last_error();
    AUTO_FREE char *name = text_format(".stile-undo-%016" PRIx64, random);
    int error = journal_add_slot(journal, folder->node, name, NULL, SLOT_TOUCHED | SLOT_PARKING);
    *slot = journal_find_slot(journal, folder->node, name);
    return error;
}

/* A descriptor on a folder that stays open while the inventory goes elsewhere. */
static int hold(struct inventory *inventory, const struct item *folder)
{
    int fd = inventory_enter(inventory, folder);
    return fd < 0 ? fd : errno_of(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static int move(struct inventory *inventory, struct item *item, struct undo_slot *slot)
{
    inventory->failed_at = item;
    AUTO_FD int from = hold(inventory, item->parent);
    int to = from < 0 ? from : inventory_enter(inventory, slot->folder->item);
    if (to < 0)
        return to;
    int error = errno_of(renameat2(from, item->name, to, slot->name, RENAME_NOREPLACE));
    if (error == -EINVAL && faccessat(to, slot->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        error = errno_of(renameat(from, item->name, to, slot->name)); /* NFS has no flags */
    if (error < 0)
        return error;
    if (item->slot)
        item->slot->item = NULL;
    item->parent = slot->folder->item;
    item->name = slot->name;
    item->slot = slot;
    slot->item = item;
    return 0;
}

/* The nearest old folder is on the same mount, and is one that the run has written to. */
static int park(struct inventory *inventory, struct item *item)
{
    if (item->slot && (item->slot->marks & SLOT_PARKING))
        return 0;
    const struct item *folder = item->parent;
    while (!folder->node)
        folder = folder->parent;
    struct undo_slot *slot = NULL;
    return add_parking(inventory, folder, &slot) ?: move(inventory, item, slot);
}

static int remove_item(struct inventory *inventory, struct item *item)
{
    inventory->failed_at = item;
    int folder = inventory_enter(inventory, item->parent);
    if (folder < 0)
        return folder;
    if (unlinkat(folder, item->name, S_ISDIR(item->status.st_mode) ? AT_REMOVEDIR : 0) < 0 &&
        errno != ENOENT)
        return last_error();
    item->is_removed = true;
    if (item->slot)
        item->slot->item = NULL;
    return 0;
}

/* Once a file is restored, its copy may be deleted if space runs out. */
static void note_if_spent(struct inventory *inventory, struct undo_node *node)
{
    if ((node->marks & NODE_COPIED) && (node->marks & NODE_RESTORED))
        *ARRAY_ADD(inventory->spent) = node; // NOLINT(bugprone-sizeof-expression)
}

static int prepare(struct inventory *inventory)
{
    int error = 0;
    for (size_t i = 0; error == 0 && i < inventory->items.count; i++) {
        struct item *item = inventory->items.items[i];
        if (!item->node || item->node->item != item)
            continue;
        error = journal_bind(inventory->journal, item->node, &item->status);
        note_if_spent(inventory, item->node);
    }
    if (error == 0)
        error = journal_begin_undo(inventory->journal);
    for (size_t i = 0; error == 0 && i < inventory->items.count; i++)
        if (S_ISDIR(inventory->items.items[i]->status.st_mode))
            error = inventory_open_up(inventory, inventory->items.items[i], S_IRWXU);
    return error;
}

/* A file is not deleted from a name whose original cannot come back. */
static bool must_stay(const struct item *item)
{
    const struct undo_node *original = item->slot ? item->slot->original : NULL;
    return original && !original->item && !journal_can_remake(original) && !item->node &&
           S_ISREG(item->status.st_mode);
}

static int clear_slots(struct inventory *inventory)
{
    int error = 0;
    for (size_t i = inventory->items.count; error == 0 && i-- > 0;) {
        struct item *item = inventory->items.items[i];
        if (!inventory_is_in_place(item) && !inventory_is_in_store(inventory, item) &&
            !must_stay(item))
            error = item->node && item->node->item == item ? park(inventory, item)
                                                           : remove_item(inventory, item);
    }
    return error;
}

static int make_file(int folder, const char *name, const struct undo_node *node)
{
    mode_t type = node->before.st_mode & S_IFMT;
    if (S_ISLNK(type))
        return errno_of(symlinkat(node->link_text, folder, name));
    if (S_ISDIR(type))
        return errno_of(mkdirat(folder, name, S_IRWXU));
    if (S_ISREG(type)) { /* mknod is not reliable on FUSE */
        AUTO_FD int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return fd < 0 ? last_error() : 0;
    }
    return errno_of(mknodat(folder, name, type | S_IRUSR | S_IWUSR, node->before.st_rdev));
}

static int mark_restored(struct inventory *inventory, struct undo_node *node)
{
    int error = journal_mark(inventory->journal, node, NODE_RESTORED);
    note_if_spent(inventory, node);
    return error;
}

/* If `error` means a full disk, frees space in the store. Returns whether to try again. */
static bool made_room(struct inventory *inventory, int error)
{
    char name[JOURNAL_NAME_SIZE];
    if (!room_is_lacking(error))
        return false;
    if (!inventory->spent.count)
        return room_release(inventory->journal->folder, UINT64_MAX);
    while (inventory->spent.count) {
        const struct undo_node *node = inventory->spent.items[--inventory->spent.count];
        (void)unlinkat(inventory->journal->folder, journal_copy_name(node, name), 0);
    }
    return true;
}

/* Writes the file in place, so that its other hard links get the contents back too. */
static int fill(int from, int pin)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int to = contents_open(pin, O_WRONLY | O_TRUNC);
    if (to == -EACCES && chmod(fd_path(pin, link), S_IRUSR | S_IWUSR) == 0)
        to = contents_open(pin, O_WRONLY | O_TRUNC);
    /* FUSE and NFS may report a failed write only when the file is closed. */
    return to < 0 ? to : contents_copy(from, to) ?: errno_of(close(take_fd(&to)));
}

static int rewrite(struct inventory *inventory, const struct undo_node *node, int pin)
{
    AUTO_FD int from = journal_open_copy(inventory->journal, node);
    if (from < 0)
        return from;
    AUTO_FD int present = contents_open(pin, O_RDONLY);
    if (present >= 0 && contents_are_equal(from, present))
        return 0;
    int error;
    do
        error = fill(from, pin);
    while (made_room(inventory, error));
    if (error < 0)
        return error;
    scope_close(&present);
    present = contents_open(pin, O_RDONLY);
    return present < 0 || contents_are_equal(from, present) ? 0 : -ESTALE;
}

/*
 * Recreates a node directly under its own name, since under a temporary one the guard would let a
 * run open it. Until the journal has its new inode, the next undo would delete it and start again.
 */
static int recreate(struct inventory *inventory, struct undo_slot *slot)
{
    struct journal *journal = inventory->journal;
    struct undo_node *node = slot->original;
    struct item *folder = slot->folder->item;
    struct item *item = NULL;
    inventory->failed_at = folder;
    int error =
        journal_add_slot(journal, slot->folder, slot->name, NULL, SLOT_TOUCHED | SLOT_REFILLED);
    int fd = error < 0 ? error : inventory_enter(inventory, folder);
    if (fd < 0)
        return fd;
    do
        error = make_file(fd, slot->name, node);
    while (made_room(inventory, error));
    if (error < 0 || (error = inventory_add(inventory, folder, slot->name, &item)) < 0)
        return error;
    item->slot = slot;
    item->node = node;
    node->item = slot->item = item;

    char link[FD_PATH_SIZE];
    mode_t type = node->before.st_mode;
    AUTO_FD int pin = inventory_pin(inventory, item);
    if (pin < 0)
        return pin;
    if (S_ISDIR(type)) /* whatever the umask or a default ACL took away */
        (void)chmod(fd_path(pin, link), S_IRWXU);
    else
        error =
            (S_ISREG(type) ? rewrite(inventory, node, pin) : 0) ?: attributes_restore(pin, node);
    if (error == 0)
        error = journal_mark(journal, node, NODE_ALTERED | NODE_RESTORING)
                    ?: journal_bind(journal, node, &item->status);
    return error < 0 || S_ISDIR(type) ? error : mark_restored(inventory, node);
}

static int link_back(struct inventory *inventory, const struct item *item,
                     const struct undo_slot *slot)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int pin = inventory_pin(inventory, item);
    int folder = pin < 0 ? pin : inventory_enter(inventory, slot->folder->item);
    if (folder < 0)
        return folder;
    return errno_of(linkat(AT_FDCWD, fd_path(pin, link), folder, slot->name, AT_SYMLINK_FOLLOW));
}

static int put_back(struct inventory *inventory, struct undo_slot *slot)
{
    struct undo_node *node = slot->original;
    if (!node || slot->item || !slot->folder->item)
        return 0;
    if (!node->item)
        return end_state_wants_back(inventory->end_state, node) && journal_can_remake(node)
                   ? recreate(inventory, slot)
                   : 0;
    const struct undo_slot *at = node->item->slot;
    return at && (at->marks & SLOT_PARKING) ? move(inventory, node->item, slot)
                                            : link_back(inventory, node->item, slot);
}

static int restore_file(struct inventory *inventory, struct undo_node *node)
{
    if (S_ISDIR(node->before.st_mode) || !node->item || node->is_damaged ||
        (node->marks & (NODE_ALTERED | NODE_RESTORED)) != NODE_ALTERED)
        return 0;
    AUTO_FD int pin = inventory_pin(inventory, node->item);
    int error = pin < 0 ? pin : journal_mark(inventory->journal, node, NODE_RESTORING);
    if (error == 0 && (node->marks & NODE_WRITTEN) && S_ISREG(node->before.st_mode))
        error = rewrite(inventory, node, pin);
    if (error == 0)
        error = attributes_restore(pin, node);
    return error ?: mark_restored(inventory, node);
}

static int restore_folder(struct inventory *inventory, struct undo_node *node)
{
    bool is_altered = node->marks & NODE_ALTERED;
    bool is_touched = node->marks & NODE_RELISTED;
    for (const struct undo_slot *slot = node->slots; slot; slot = slot->next)
        is_touched |= slot->marks & SLOT_TOUCHED;
    if (!S_ISDIR(node->before.st_mode) || !node->item || !(is_altered || is_touched))
        return 0;
    AUTO_FD int pin = inventory_pin(inventory, node->item);
    if (pin < 0 || !is_altered)
        return pin < 0 ? pin : attributes_restore_times(pin, node);
    node->item->is_opened = false;
    return journal_mark(inventory->journal, node, NODE_RESTORING) ?: attributes_restore(pin, node);
}

/* Rewriting such a file needs no new blocks, and its copy can then be deleted to free space. */
static bool frees_room(const struct undo_node *node)
{
    return node->item && (node->marks & NODE_WRITTEN) &&
           node->item->status.st_blocks * S_BLKSIZE >= node->before.st_size;
}

int restore_tree(struct inventory *inventory)
{
    struct undo_node **nodes = inventory->journal->nodes.items;
    size_t count = inventory->journal->nodes.count;
    inventory->failed_at = NULL;
    int error = prepare(inventory) ?: clear_slots(inventory);
    for (size_t i = 0; error == 0 && i < count; i++)
        error = frees_room(nodes[i]) ? restore_file(inventory, nodes[i]) : 0;
    for (size_t i = 0; error == 0 && i < count; i++)
        for (struct undo_slot *slot = nodes[i]->slots; error == 0 && slot; slot = slot->next)
            error = put_back(inventory, slot);
    for (size_t i = 0; error == 0 && i < count; i++)
        error = restore_file(inventory, nodes[i]);
    for (size_t i = count; error == 0 && i-- > 0;)
        error = restore_folder(inventory, nodes[i]);
    return error;
}
