#include "tools/undo/changes.h"

#include "policy/base/text.h"
#include "supervisor/undo/contents.h"

#include <fcntl.h>

static void difference_free(struct difference *difference)
{
    free(difference->path);
    free(difference->moved_from);
}

void differences_free(struct differences *found)
{
    for (size_t i = 0; i < found->list.count; i++)
        difference_free(&found->list.items[i]);
    free(found->list.items);
}

int difference_open_item(struct inventory *inventory, const struct item *item)
{
    AUTO_FD int pin = item ? inventory_pin(inventory, item) : -ENOENT;
    return pin < 0 ? pin : contents_open(pin, O_RDONLY);
}

int difference_open_before(struct inventory *inventory, const struct difference *difference)
{
    const struct undo_node *node = difference->before;
    if (!(node->marks & NODE_COPIED))
        return difference_open_item(inventory, node->item);
    return journal_open_copy(inventory->journal, node);
}

/* Whether the node is now under another name than its first. */
static bool has_moved(const struct inventory *inventory, const struct undo_node *node)
{
    return node->item && !inventory_is_in_place(node->item) &&
           !inventory_is_in_store(inventory, node->item);
}

static void add_item(struct differences *found, struct inventory *inventory,
                     const struct item *item)
{
    const struct undo_node *node = item->node;
    struct difference difference = {.after = item};
    if (inventory_is_in_store(inventory, item) ||
        (node && inventory_is_in_place(item) && !(node->marks & NODE_ALTERED)))
        return;
    if (node && (inventory_is_in_place(item) || node->item == item))
        difference.before = node;
    if (difference.before && !inventory_is_in_place(item))
        difference.moved_from = journal_path(node->origin);
    difference.path = inventory_path(inventory, item);
    *ARRAY_ADD(found->list) = difference;
}

static void add_slot(struct differences *found, struct inventory *inventory,
                     const struct undo_slot *slot)
{
    const struct undo_node *node = slot->original;
    if (!node || (slot->item && slot->item->node == node) ||
        (slot == node->origin && has_moved(inventory, node)))
        return;
    const struct item *folder = slot->folder->item;
    AUTO_FREE char *above = folder && folder->parent ? inventory_path(inventory, folder) : NULL;
    char *path = above ? text_format("%s/%s", above, slot->name) : journal_path(slot);
    *ARRAY_ADD(found->list) = (struct difference){path, .before = node};
}

/* A folder comes just before its contents, and a deletion before what took its place. */
static int by_path(const void *one, const void *other)
{
    const struct difference *a = one;
    const struct difference *b = other;
    const unsigned char *left = (const unsigned char *)a->path;
    const unsigned char *right = (const unsigned char *)b->path;
    while (*left && *left == *right)
        left++, right++;
    if (*left == *right)
        return (a->after != NULL) - (b->after != NULL);
    if (!*left || !*right)
        return *left - *right;
    return (*left == '/' ? 0 : *left) - (*right == '/' ? 0 : *right);
}

static bool is_replaced_by(const struct difference *gone, const struct difference *made)
{
    return !gone->after && !made->before && strcmp(gone->path, made->path) == 0 &&
           !((gone->before->before.st_mode ^ made->after->status.st_mode) & S_IFMT);
}

static void compare(struct inventory *inventory, struct difference *difference)
{
    const struct undo_node *node = difference->before;
    mode_t type = node->before.st_mode;
    AUTO_FD int pin = inventory_pin(inventory, difference->after);
    AUTO_BUFFER struct buffer bytes = {0};
    if (S_ISREG(type) && (difference->after->node != node || (node->marks & NODE_WRITTEN))) {
        AUTO_FD int before = difference_open_before(inventory, difference);
        AUTO_FD int after = difference_open_item(inventory, difference->after);
        difference->has_new_contents = !contents_are_equal(before, after);
    } else if (S_ISLNK(type) && contents_read_link(pin, &bytes) == 0) {
        difference->has_new_contents = strcmp(buffer_text(&bytes), node->link_text) != 0;
    }
    buffer_truncate(&bytes, 0);
    if ((node->marks & NODE_DESCRIBED) && attributes_read(pin, &bytes) == 0)
        difference->has_new_xattrs = bytes.length != node->xattrs_length ||
                                     memcmp(buffer_text(&bytes), node->xattrs, bytes.length) != 0;
}

static bool is_worth_showing(const struct difference *difference)
{
    if (!difference->before || !difference->after || difference->moved_from ||
        difference->has_new_contents || difference->has_new_xattrs)
        return true;
    const struct stat *before = &difference->before->before;
    const struct stat *after = &difference->after->status;
    return before->st_mode != after->st_mode || before->st_uid != after->st_uid ||
           before->st_gid != after->st_gid ||
           (!S_ISDIR(after->st_mode) && !time_is_same(before->st_mtim, after->st_mtim));
}

void differences_find(struct differences *found, struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->items.count; i++)
        add_item(found, inventory, inventory->items.items[i]);
    for (size_t i = 0; i < inventory->journal->nodes.count; i++)
        for (const struct undo_slot *slot = inventory->journal->nodes.items[i]->slots; slot;
             slot = slot->next)
            add_slot(found, inventory, slot);

    struct difference *all = found->list.items;
    size_t count = found->list.count;
    if (count)
        qsort(all, count, sizeof(*all), by_path);
    found->list.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct difference difference = all[i];
        if (i + 1 < count && is_replaced_by(&difference, &all[i + 1])) {
            difference.after = all[++i].after;
            difference_free(&all[i]);
        }
        if (difference.before && difference.after)
            compare(inventory, &difference);
        if (is_worth_showing(&difference))
            all[found->list.count++] = difference;
        else
            difference_free(&difference);
    }
}
