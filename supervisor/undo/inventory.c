#include "supervisor/undo/inventory.h"

#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"
#include "supervisor/undo/end_state.h"

#include <fcntl.h>

bool inventory_is_in_place(const struct item *item)
{
    return !item->parent || (item->node && item->slot && item->slot->original == item->node);
}

bool inventory_is_in_store(const struct inventory *inventory, const struct item *item)
{
    return item->parent == &inventory->store_item;
}

char *inventory_path(const struct inventory *inventory, const struct item *item)
{
    if (inventory_is_in_store(inventory, item))
        return journal_path(item->node->origin);
    size_t length = 0;
    for (const struct item *at = item; at->parent; at = at->parent)
        length += 1 + strlen(at->name);
    char *path = must(calloc(1, length + 2));
    path[0] = '/';
    for (const struct item *at = item; at->parent; at = at->parent) {
        size_t size = strlen(at->name);
        length -= 1 + size;
        path[length] = '/';
        memcpy(path + length + 1, at->name, size);
    }
    return path;
}

static int open_as(int folder, const char *name, const struct item *item)
{
    struct stat status;
    AUTO_FD int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return last_error();
    bool is_same = identity_is(identity_of(&item->status), &status) &&
                   !((item->status.st_mode ^ status.st_mode) & S_IFMT);
    return is_same ? take_fd(&fd) : -ESTALE;
}

static int step(struct inventory *inventory, int from, const char *name, const struct item *to)
{
    int fd = open_as(from, name, to);
    if (fd < 0)
        return fd;
    scope_close(&inventory->current_fd);
    inventory->current = to;
    return inventory->current_fd = fd;
}

/* Goes down to `folder` from `top`, which is the current folder, or NULL to start at the root. */
static int descend(struct inventory *inventory, const struct item *top, const struct item *folder)
{
    ARRAY(const struct item *) way = {0};
    for (; folder != top && folder->parent; folder = folder->parent)
        *ARRAY_ADD(way) = folder; // NOLINT(bugprone-sizeof-expression)
    int fd = top ? inventory->current_fd : step(inventory, inventory->root, ".", folder);
    for (size_t i = way.count; fd >= 0 && i-- > 0;)
        fd = step(inventory, fd, way.items[i]->name, way.items[i]);
    free(way.items);
    return fd;
}

/* Finds the common ancestor. Climbing from both in turn costs their distance, not their depth. */
static const struct item *common_folder(const struct item *one, const struct item *other)
{
    AUTO_MAP struct map passed = {0};
    const struct item *climbers[] = {one, other};
    for (size_t turn = 0; climbers[0] || climbers[1]; turn ^= 1) {
        const struct item *at = climbers[turn];
        if (!at)
            continue;
        bool *was_passed =
            map_insert(&passed, &(uintptr_t){(uintptr_t)at}, sizeof(uintptr_t), sizeof(bool));
        if (*was_passed)
            return at;
        *was_passed = true;
        climbers[turn] = at->parent;
    }
    return NULL;
}

/* One descriptor is held, whatever the depth. */
int inventory_enter(struct inventory *inventory, const struct item *folder)
{
    if (folder == &inventory->store_item)
        return inventory->journal->folder;
    if (folder == inventory->current)
        return inventory->current_fd;
    const struct item *top = inventory->current ? common_folder(inventory->current, folder) : NULL;
    while (top && inventory->current != top)
        if (step(inventory, inventory->current_fd, "..", inventory->current->parent) < 0)
            top = NULL;
    return descend(inventory, top, folder);
}

int inventory_pin(struct inventory *inventory, const struct item *item)
{
    inventory->failed_at = item;
    if (!item->parent)
        return open_as(inventory->root, ".", item);
    int folder = inventory_enter(inventory, item->parent);
    return folder < 0 ? folder : open_as(folder, item->name, item);
}

uint64_t inventory_birth(struct inventory *inventory, const struct item *item)
{
    struct statx status;
    int folder = inventory_enter(inventory, item->parent);
    if (folder < 0 || statx(folder, item->name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME) || status.stx_btime.tv_sec <= 0)
        return 0;
    return time_as_number((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

static int set_mode(struct inventory *inventory, const struct item *item, mode_t mode)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int pin = inventory_pin(inventory, item);
    return pin < 0 ? pin : errno_of(chmod(fd_path(pin, link), mode & ALLPERMS));
}

int inventory_open_up(struct inventory *inventory, struct item *folder, mode_t permissions)
{
    mode_t mode = folder->status.st_mode;
    if ((mode & permissions) == permissions || folder->status.st_uid != geteuid() ||
        geteuid() == 0 || (folder->node && !(folder->node->marks & NODE_ALTERED)))
        return 0;
    folder->is_opened = true;
    return set_mode(inventory, folder, mode | permissions);
}

static struct item *add(struct inventory *inventory, struct item *parent, const char *name,
                        const struct stat *status)
{
    struct item *item = arena_allocate(&inventory->arena, sizeof(*item));
    *item = (struct item){parent, arena_string(&inventory->arena, name), *status};
    *ARRAY_ADD(inventory->items) = item; // NOLINT(bugprone-sizeof-expression)
    return item;
}

int inventory_add(struct inventory *inventory, struct item *parent, const char *name,
                  struct item **item)
{
    struct stat status;
    int folder = inventory_enter(inventory, parent);
    int error = folder < 0 ? folder : contents_status(folder, name, &status);
    if (error < 0)
        return error;
    *item = add(inventory, parent, name, &status);
    return 0;
}

/* Whether an undo of later runs recreated the file, with its hard links. */
static bool was_remade(struct inventory *inventory, const struct item *item)
{
    for (size_t i = 0; i < inventory->journal->undo_traces.count; i++) {
        const struct undo_trace *trace = &inventory->journal->undo_traces.items[i];
        if (identity_is(trace->to, &item->status) &&
            inventory_birth(inventory, item) <= trace->ended)
            return true;
    }
    return false;
}

/*
 * Finds the node that a file on a different inode stands for. An editor or a later undo may have
 * recreated the file, or the device may have a new number.
 */
static struct undo_node *find_replaced(struct inventory *inventory, const struct item *item)
{
    struct undo_node *node = NULL;
    if (item->slot && !(item->slot->marks & SLOT_TOUCHED))
        node = item->slot->original;
    else if (item->at_end && !inventory->journal->is_undoing)
        node = journal_node(inventory->journal, item->at_end->node);
    if (!node || !node->origin || ((node->before.st_mode ^ item->status.st_mode) & S_IFMT))
        return NULL;
    /* It may be rewritten in place, which must not reach a file that was linked here since. */
    bool is_foreign = !S_ISDIR(item->status.st_mode) && item->status.st_nlink > 1 &&
                      item->status.st_ino != node->identity.inode && node->before.st_nlink == 1;
    return is_foreign && !was_remade(inventory, item) ? NULL : node;
}

/* An undo of later runs recreates files, and one may get the inode number that a node had. */
static bool has_reused_inode(struct inventory *inventory, const struct item *item,
                             const struct undo_node *node)
{
    const struct end_entry *at_end = item->at_end;
    if (!inventory->end_state || !inventory->end_state->exists || inventory->journal->is_undoing ||
        (at_end && at_end->node == node->id))
        return false;
    uint64_t birth = inventory_birth(inventory, item);
    if (birth)
        return birth > inventory->end_state->written;
    return at_end && at_end->mode == item->status.st_mode &&
           at_end->modified == time_as_number(item->status.st_mtim);
}

static int look_at(struct inventory *inventory, struct item *parent, const char *name,
                   struct undo_slot *slot)
{
    struct item *item = NULL;
    int error = inventory_add(inventory, parent, name, &item);
    if (!item)
        return error == -ENOENT ? 0 : error;
    item->slot = slot;
    item->at_end = end_state_find(inventory->end_state, item);
    struct undo_node *node = journal_find_node(inventory->journal, &item->status);
    if (!node || !(node->origin || node->id == 1) || has_reused_inode(inventory, item, node))
        node = find_replaced(inventory, item);
    if (node && node->item) {
        bool is_same = identity_is(identity_of(&node->item->status), &item->status);
        /* Where case is ignored two slots can be one name, and clearing either loses the file. */
        bool is_one_name = is_same && item->status.st_nlink == 1 &&
                           !(inventory_is_in_place(item) && inventory_is_in_place(node->item));
        if (S_ISDIR(item->status.st_mode) || is_one_name) {
            inventory->items.count--; /* already listed under another name; not a new file */
            return 0;
        }
        node = is_same ? node : NULL;
    }
    item->node = node;
    if (slot)
        slot->item = item;
    if (node &&
        (!node->item || (inventory_is_in_place(item) && !inventory_is_in_place(node->item))))
        node->item = item;
    return 0;
}

static int look_in_new_folder(struct inventory *inventory, struct item *folder)
{
    int fd = inventory_enter(inventory, folder);
    if (fd >= 0)
        fd = errno_of(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0)
        return fd;
    AUTO_DIR DIR *listing = must(fdopendir(fd));
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return -errno;
        bool is_dots = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
        int error = is_dots ? 0 : look_at(inventory, folder, entry->d_name, NULL);
        if (error < 0)
            return error;
    }
}

static int look_in(struct inventory *inventory, struct item *folder)
{
    int error = inventory_open_up(inventory, folder, S_IRUSR | S_IXUSR);
    inventory->failed_at = folder;
    if (error < 0 || !folder->node)
        return error ?: look_in_new_folder(inventory, folder);
    for (struct undo_slot *slot = folder->node->slots; slot && error == 0; slot = slot->next)
        error = look_at(inventory, folder, slot->name, slot);
    return error;
}

static void look_in_store(struct inventory *inventory, struct undo_node *node)
{
    char name[JOURNAL_NAME_SIZE];
    struct stat status;
    if (node->item || !node->origin || S_ISDIR(node->before.st_mode) ||
        (inventory->journal->first_merged && !node->kept.run) ||
        contents_status(inventory->journal->folder, journal_kept_name(node, name), &status) < 0)
        return;
    /* If it was edited from outside through another hard link, restore from the copy instead. */
    bool was_edited =
        (node->marks & (NODE_COPIED | NODE_WRITTEN)) == NODE_COPIED &&
        (status.st_size != node->before.st_size ||
         (!(node->marks & NODE_ALTERED) && !time_is_same(status.st_mtim, node->before.st_mtim)));
    if (was_edited)
        return;
    node->item = add(inventory, &inventory->store_item, name, &status);
    node->item->node = node;
}

int inventory_take(struct inventory *inventory, struct journal *journal,
                   const struct end_state *end_state, int root)
{
    *inventory = (struct inventory){journal, end_state, root, .current_fd = -1};
    struct stat status;
    if (!journal->nodes.count || fstat(root, &status) < 0)
        return journal->nodes.count ? last_error() : 0;
    struct item *top = add(inventory, NULL, "", &status);
    top->node = journal_node(journal, 1);
    top->node->item = top;

    ARRAY(struct item *) folders = {0};
    *ARRAY_ADD(folders) = top; // NOLINT(bugprone-sizeof-expression)
    int error = 0;
    while (error == 0 && folders.count) {
        size_t first = inventory->items.count;
        error = look_in(inventory, folders.items[--folders.count]);
        for (size_t i = first; i < inventory->items.count; i++)
            if (S_ISDIR(inventory->items.items[i]->status.st_mode))
                // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers.
                *ARRAY_ADD(folders) = inventory->items.items[i];
    }
    free(folders.items);
    for (size_t i = 0; error == 0 && i < journal->nodes.count; i++)
        look_in_store(inventory, journal->nodes.items[i]);
    return error;
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = inventory->items.count; i-- > 0;) {
        const struct item *item = inventory->items.items[i];
        if (item->is_opened && !item->is_removed)
            (void)set_mode(inventory, item, item->status.st_mode);
    }
    for (size_t i = 0; inventory->journal && i < inventory->journal->nodes.count; i++) {
        struct undo_node *node = inventory->journal->nodes.items[i];
        node->item = NULL;
        for (struct undo_slot *slot = node->slots; slot; slot = slot->next)
            slot->item = NULL;
    }
    scope_close(&inventory->current_fd);
    free(inventory->items.items);
    free(inventory->spent.items);
    arena_free(&inventory->arena);
    *inventory = INVENTORY_NONE;
}
