#include "supervisor/undo/check.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>

void check_report(struct check_findings *findings, const char *path, const char *what)
{
    if (findings->tell)
        findings->tell(path, what, findings->context);
    findings->count++;
}

static void report_slot(struct check_findings *findings, const struct undo_slot *slot,
                        const char *what)
{
    AUTO_FREE char *path = journal_path(slot);
    check_report(findings, path, what);
}

static void report_item(struct check_findings *findings, const struct item *item, const char *what)
{
    AUTO_FREE char *path = inventory_path(findings->inventory, item);
    check_report(findings, path, what);
}

/* Whether the undo is going to read a node's copy. */
static bool needs_copy(const struct inventory *inventory, const struct undo_node *node)
{
    if (!S_ISREG(node->before.st_mode) || !(node->marks & NODE_COPIED))
        return false;
    return node->item ? (node->marks & (NODE_WRITTEN | NODE_RESTORED)) == NODE_WRITTEN
                      : end_state_wants_back(inventory->end_state, node);
}

static bool copy_is_whole(const struct journal *journal, const struct undo_node *node)
{
    AUTO_FD int fd = journal_open_copy(journal, node);
    struct stat status;
    uint64_t digest;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (!node->digest) /* format 1 has none */
        return status.st_size >= node->before.st_size;
    return contents_digest(fd, &digest) == 0 && digest == node->digest;
}

static const char *find_loss(struct inventory *inventory, struct undo_node *node)
{
    node->is_damaged = needs_copy(inventory, node) && !copy_is_whole(inventory->journal, node);
    if (node->is_damaged)
        return "its saved copy is damaged or missing";
    if (node->item)
        return !end_state_link_is_whole(inventory, node->item) ? "it was changed after it was saved"
                                                               : NULL;
    if (!end_state_wants_back(inventory->end_state, node))
        return NULL;
    if (!journal_can_remake(node))
        return "it cannot be found, and there is no copy of it";
    if (S_ISDIR(node->before.st_mode))
        return node->has_left && !(node->marks & NODE_DROPPED)
                   ? "the run moved this folder, and it cannot be found"
                   : NULL;
    bool has_unknown_names = node->name_count < node->before.st_nlink;
    return has_unknown_names && (node->marks & (NODE_WRITTEN | NODE_RESTORING)) == NODE_WRITTEN
               ? "the run changed and deleted it, and its other hard links cannot be found"
               : NULL;
}

static bool is_to_be_filled(const struct inventory *inventory, const struct undo_slot *slot)
{
    const struct undo_node *node = slot->original;
    return node && !(slot->item && inventory_is_in_place(slot->item)) &&
           (node->item || end_state_wants_back(inventory->end_state, node));
}

size_t check_saved(struct inventory *inventory, check_listener *tell, void *context)
{
    struct check_findings findings = {inventory, tell, context};
    for (size_t i = 1; i < inventory->journal->nodes.count; i++) {
        struct undo_node *node = inventory->journal->nodes.items[i];
        const char *what = node->origin ? find_loss(inventory, node) : NULL;
        if (what)
            report_slot(&findings, node->origin, what);
        if (node->item || end_state_wants_back(inventory->end_state, node))
            continue;
        for (const struct undo_slot *slot = node->slots; slot; slot = slot->next)
            if (is_to_be_filled(inventory, slot))
                report_slot(&findings, slot, "its folder was removed from outside the run");
    }
    return findings.count;
}

/* What an undo writes to one file system, and what it frees there first. */
struct disk {
    const struct item *folder;
    uint64_t needed, largest, freed;
    uint64_t spare; /* the size of the saved copies, minus the growth that they cause */
};

/* A folder identifies the disk, since on overlayfs a file may report the device of its layer. */
static struct disk *disk_of(struct map *disks, const struct item *folder)
{
    dev_t device = folder->status.st_dev;
    struct disk *disk = map_insert(disks, &device, sizeof(device), sizeof(*disk));
    disk->folder = disk->folder ?: folder;
    return disk;
}

static uint64_t bytes_of(const struct stat *status)
{
    return (uint64_t)status->st_blocks * S_BLKSIZE;
}

static void count_copy(struct map *disks, const struct journal *journal,
                       const struct undo_node *node)
{
    const struct undo_node *folder = node->origin->folder;
    while (!folder->item)
        folder = folder->origin->folder;
    AUTO_FD int fd = journal_open_copy(journal, node);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    struct disk *disk = disk_of(disks, folder->item);
    uint64_t size = bytes_of(&status);
    uint64_t present = node->item ? bytes_of(&node->item->status) : 0;
    uint64_t growth = size > present ? size - present : 0;
    disk->needed += growth;
    disk->spare += size - growth;
    disk->freed += present > size ? present - size : 0;
    disk->largest = growth > disk->largest ? growth : disk->largest;
}

static void check_disk(struct check_findings *findings, const struct disk *disk)
{
    int store = findings->inventory->journal->folder;
    struct stat status;
    struct statvfs space;
    int fd = inventory_enter(findings->inventory, disk->folder);
    if (fd < 0 || fstatvfs(fd, &space) < 0 || !space.f_blocks || fstat(store, &status) < 0)
        return;
    uint64_t available = (geteuid() ? space.f_bavail : space.f_bfree) * space.f_frsize;
    uint64_t needed = disk->needed;
    /* On the store's own disk, each copy that has been used makes room for the next. */
    if (disk->folder->status.st_dev == status.st_dev) {
        needed = disk->largest;
        available += disk->spare + room_left(store);
    }
    if (needed <= available + disk->freed)
        return;
    AUTO_FREE char *what = text_format("its disk is full: the undo needs %" PRIu64 " KiB more",
                                       (needed - available - disk->freed + 1023) / 1024);
    report_item(findings, disk->folder, what);
}

static void check_folder(struct check_findings *findings, const struct item *folder)
{
    const struct undo_node *node = folder->node;
    bool is_changed = false;
    for (const struct undo_slot *slot = node->slots; slot; slot = slot->next)
        is_changed |= (slot->item && !inventory_is_in_place(slot->item)) ||
                      is_to_be_filled(findings->inventory, slot);
    int fd = is_changed ? inventory_enter(findings->inventory, folder) : -1;
    int error = fd < 0 ? 0 : errno_of(faccessat(fd, ".", W_OK, AT_EACCESS));
    bool can_be_opened = (node->marks & NODE_ALTERED) && folder->status.st_uid == geteuid();
    if (error == 0 || (error == -EACCES && can_be_opened))
        return;
    AUTO_FREE char *what = text_format("it cannot be written: %s", strerror(-error));
    report_item(findings, folder, what);
}

static void check_file(struct check_findings *findings, const struct item *item)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int pin = inventory_pin(findings->inventory, item);
    int error = pin < 0 ? 0 : errno_of(faccessat(AT_FDCWD, fd_path(pin, link), W_OK, AT_EACCESS));
    if (error == 0 || (error == -EACCES && item->status.st_uid == geteuid()))
        return;
    AUTO_FREE char *what = text_format("it cannot be written: %s", strerror(-error));
    report_item(findings, item, what);
}

size_t check_obstacles(struct inventory *inventory, check_listener *tell, void *context)
{
    struct check_findings findings = {inventory, tell, context};
    AUTO_MAP struct map disks = {0};
    for (size_t i = 0; i < inventory->items.count; i++) {
        const struct item *item = inventory->items.items[i];
        if (!item->node)
            disk_of(&disks, item->parent)->freed += bytes_of(&item->status);
        else if (S_ISDIR(item->status.st_mode))
            check_folder(&findings, item);
        else if (item->node->item == item && needs_copy(inventory, item->node))
            check_file(&findings, item);
    }
    for (size_t i = 0; i < inventory->journal->nodes.count; i++) {
        const struct undo_node *node = inventory->journal->nodes.items[i];
        if (node->origin && needs_copy(inventory, node))
            count_copy(&disks, inventory->journal, node);
    }
    if (!inventory->journal->is_undoing) /* an undo that has begun must go on anyway */
        MAP_FOREACH(disk, &disks)
            check_disk(&findings, disk.value);
    return findings.count;
}

static const char *find_difference(const struct inventory *inventory, const struct undo_slot *slot)
{
    const struct undo_node *node = slot->original;
    if (is_to_be_filled(inventory, slot))
        return "it has not come back";
    if (!slot->item)
        return NULL;
    if (!inventory_is_in_place(slot->item))
        return "it is still there";
    if (!(node->marks & NODE_ALTERED))
        return NULL;
    const struct stat *now = &slot->item->status;
    return (now->st_mode ^ node->before.st_mode) & ACCESSPERMS ? "its mode could not be restored"
                                                               : NULL;
}

size_t check_restored(struct inventory *inventory, check_listener *tell, void *context)
{
    struct check_findings findings = {inventory, tell, context};
    for (size_t i = 0; i < inventory->journal->nodes.count; i++) {
        for (const struct undo_slot *slot = inventory->journal->nodes.items[i]->slots; slot;
             slot = slot->next) {
            const char *what = find_difference(inventory, slot);
            if (what)
                report_slot(&findings, slot, what);
        }
    }
    return findings.count;
}

/* The xattrs of a file that its owner may not read cannot be compared. */
static bool lacks_xattrs(struct inventory *inventory, const struct item *item)
{
    if (!(item->node->marks & NODE_DESCRIBED) || !(item->status.st_mode & S_IRUSR))
        return false;
    AUTO_FD int pin = inventory_pin(inventory, item);
    return pin >= 0 && !attributes_match(pin, item->node);
}

enum shortfall {
    LACKS_OWNER,
    LACKS_XATTRS,
    LACKS_TIME,
    LACKS_LINKS,
};

static bool falls_short(struct inventory *inventory, const struct undo_node *node,
                        enum shortfall kind)
{
    const struct stat *now = &node->item->status;
    switch (kind) {
    case LACKS_OWNER:
        return now->st_uid != node->before.st_uid || now->st_gid != node->before.st_gid;
    case LACKS_XATTRS:
        return lacks_xattrs(inventory, node->item);
    case LACKS_TIME:
        return !S_ISDIR(now->st_mode) && now->st_mtim.tv_sec != node->before.st_mtim.tv_sec;
    default:
        return !S_ISDIR(now->st_mode) && node->was_remade &&
               node->name_count < node->before.st_nlink;
    }
}

void check_say_shortfalls(struct inventory *inventory)
{
    static const char *const messages[] = {
        [LACKS_OWNER] = "the former owner or group could not be set",
        [LACKS_XATTRS] = "the former xattrs could not be set",
        [LACKS_TIME] = "the former time of modification could not be set",
        [LACKS_LINKS] =
            "restored from a copy, and no longer joined to hard links that were not found",
    };
    for (enum shortfall kind = 0; kind < COUNT_OF(messages); kind++) {
        AUTO_FREE char *first = NULL;
        size_t count = 0;
        for (size_t i = 0; i < inventory->journal->nodes.count; i++) {
            const struct undo_node *node = inventory->journal->nodes.items[i];
            if (node->item && node->origin && (node->marks & NODE_RESTORING) &&
                falls_short(inventory, node, kind) && count++ == 0)
                first = journal_path(node->origin);
        }
        if (count == 1)
            complain("%s: %s", first, messages[kind]);
        else if (count)
            complain("%s and %zu more: %s", first, count - 1, messages[kind]);
    }
}
