#include "supervisor/undo/survey.h"

#include "supervisor/fs/entry.h"
#include "supervisor/undo/contents.h"
#include "supervisor/undo/end_state.h"

#include <fcntl.h>

bool item_is_home(const struct item *item)
{
    return !item->parent || (item->node && item->slot && item->slot->original == item->node);
}

bool item_is_kept(const struct survey *survey, const struct item *item)
{
    return item->parent == &survey->store_item;
}

char *item_path(const struct survey *survey, const struct item *item)
{
    if (item_is_kept(survey, item))
        return journal_path(item->node->home);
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

static int step(struct survey *survey, int from, const char *name, const struct item *to)
{
    int fd = open_as(from, name, to);
    if (fd < 0)
        return fd;
    scope_close(&survey->current_fd);
    survey->current = to;
    return survey->current_fd = fd;
}

/* Goes down to `folder` from `top`, which is the current folder, or NULL to start at the root. */
static int descend(struct survey *survey, const struct item *top, const struct item *folder)
{
    ARRAY(const struct item *) way = {0};
    for (; folder != top && folder->parent; folder = folder->parent)
        *ARRAY_ADD(way) = folder; // NOLINT(bugprone-sizeof-expression)
    int fd = top ? survey->current_fd : step(survey, survey->root, ".", folder);
    for (size_t i = way.count; fd >= 0 && i-- > 0;)
        fd = step(survey, fd, way.items[i]->name, way.items[i]);
    free(way.items);
    return fd;
}

/* Climbs from both in turn, so that the cost follows their distance and not their depth. */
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
int survey_enter(struct survey *survey, const struct item *folder)
{
    if (folder == &survey->store_item)
        return survey->journal->folder;
    if (folder == survey->current)
        return survey->current_fd;
    const struct item *top = survey->current ? common_folder(survey->current, folder) : NULL;
    while (top && survey->current != top)
        if (step(survey, survey->current_fd, "..", survey->current->parent) < 0)
            top = NULL;
    return descend(survey, top, folder);
}

int survey_pin(struct survey *survey, const struct item *item)
{
    survey->culprit = item;
    if (!item->parent)
        return open_as(survey->root, ".", item);
    int folder = survey_enter(survey, item->parent);
    return folder < 0 ? folder : open_as(folder, item->name, item);
}

static int set_mode(struct survey *survey, const struct item *item, mode_t mode)
{
    char link[FD_PATH_SIZE];
    AUTO_FD int pin = survey_pin(survey, item);
    return pin < 0 ? pin : errno_of(chmod(fd_path(pin, link), mode & ALLPERMS));
}

int survey_open_up(struct survey *survey, struct item *folder, mode_t permissions)
{
    mode_t mode = folder->status.st_mode;
    if ((mode & permissions) == permissions || folder->status.st_uid != geteuid() ||
        geteuid() == 0 || (folder->node && !(folder->node->marks & NODE_ALTERED)))
        return 0;
    folder->is_opened = true;
    return set_mode(survey, folder, mode | permissions);
}

static struct item *add(struct survey *survey, struct item *parent, const char *name,
                        const struct stat *status)
{
    struct item *item = arena_allocate(&survey->store, sizeof(*item));
    *item = (struct item){parent, arena_string(&survey->store, name), *status};
    *ARRAY_ADD(survey->items) = item; // NOLINT(bugprone-sizeof-expression)
    return item;
}

int survey_add(struct survey *survey, struct item *parent, const char *name, struct item **item)
{
    struct stat status;
    int folder = survey_enter(survey, parent);
    int error = folder < 0 ? folder : contents_status(folder, name, &status);
    if (error < 0)
        return error;
    *item = add(survey, parent, name, &status);
    return 0;
}

/*
 * A file that stands where a node should, but on another inode, takes the node's part: an editor
 * or a later undo has made it anew, or the device has a new number.
 */
static struct node *find_heir(const struct survey *survey, const struct item *item)
{
    struct node *node = NULL;
    if (item->slot && !(item->slot->marks & SLOT_TOUCHED))
        node = item->slot->original;
    else if (item->sealed && !survey->journal->is_undoing)
        node = journal_node(survey->journal, item->sealed->node);
    if (!node || !node->home || ((node->before.st_mode ^ item->status.st_mode) & S_IFMT))
        return NULL;
    /* It may be rewritten in place, which must not reach a file that was linked here since. */
    bool is_foreign = !S_ISDIR(item->status.st_mode) && item->status.st_nlink > 1 &&
                      item->status.st_ino != node->identity.inode && node->before.st_nlink == 1;
    return is_foreign ? NULL : node;
}

static int look_at(struct survey *survey, struct item *parent, const char *name, struct slot *slot)
{
    struct item *item = NULL;
    int error = survey_add(survey, parent, name, &item);
    if (!item)
        return error == -ENOENT ? 0 : error;
    item->slot = slot;
    item->sealed = end_state_find(survey->end_state, item);
    struct node *node = journal_find_node(survey->journal, &item->status);
    if (!node || !(node->home || node->id == 1))
        node = find_heir(survey, item);
    if (node && node->item) {
        bool is_same = identity_is(identity_of(&node->item->status), &item->status);
        /* Where case is ignored two slots can be one name, and clearing either loses the file. */
        bool is_one_name = is_same && item->status.st_nlink == 1 &&
                           !(item_is_home(item) && item_is_home(node->item));
        if (S_ISDIR(item->status.st_mode) || is_one_name) {
            survey->items.count--; /* an old folder by another route must not pass for new */
            return 0;
        }
        node = is_same ? node : NULL;
    }
    item->node = node;
    if (slot)
        slot->item = item;
    if (node && (!node->item || (item_is_home(item) && !item_is_home(node->item))))
        node->item = item;
    return 0;
}

static int look_in_new_folder(struct survey *survey, struct item *folder)
{
    int fd = survey_enter(survey, folder);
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
        int error = is_dots ? 0 : look_at(survey, folder, entry->d_name, NULL);
        if (error < 0)
            return error;
    }
}

static int look_in(struct survey *survey, struct item *folder)
{
    int error = survey_open_up(survey, folder, S_IRUSR | S_IXUSR);
    survey->culprit = folder;
    if (error < 0 || !folder->node)
        return error ?: look_in_new_folder(survey, folder);
    for (struct slot *slot = folder->node->slots; slot && error == 0; slot = slot->next)
        error = look_at(survey, folder, slot->name, slot);
    return error;
}

static void look_in_store(struct survey *survey, struct node *node)
{
    char name[JOURNAL_NAME_SIZE];
    struct stat status;
    if (node->item || !node->home || S_ISDIR(node->before.st_mode) ||
        contents_status(survey->journal->folder, journal_kept_name(node, name), &status) < 0)
        return;
    /* If it was edited from outside through another name, the two go separate ways. */
    bool was_edited =
        (node->marks & (NODE_COPIED | NODE_WRITTEN)) == NODE_COPIED &&
        (status.st_size != node->before.st_size ||
         (!(node->marks & NODE_ALTERED) && !time_is_same(status.st_mtim, node->before.st_mtim)));
    if (was_edited)
        return;
    node->item = add(survey, &survey->store_item, name, &status);
    node->item->node = node;
}

int survey_take(struct survey *survey, struct journal *journal, const struct end_state *end_state,
                int root)
{
    *survey = (struct survey){journal, end_state, root, .current_fd = -1};
    struct stat status;
    if (!journal->nodes.count || fstat(root, &status) < 0)
        return journal->nodes.count ? last_error() : 0;
    struct item *top = add(survey, NULL, "", &status);
    top->node = journal_node(journal, 1);
    top->node->item = top;

    ARRAY(struct item *) folders = {0};
    *ARRAY_ADD(folders) = top; // NOLINT(bugprone-sizeof-expression)
    int error = 0;
    while (error == 0 && folders.count) {
        size_t first = survey->items.count;
        error = look_in(survey, folders.items[--folders.count]);
        for (size_t i = first; i < survey->items.count; i++)
            if (S_ISDIR(survey->items.items[i]->status.st_mode))
                *ARRAY_ADD(folders) = survey->items.items[i]; // NOLINT(bugprone-sizeof-expression)
    }
    free(folders.items);
    for (size_t i = 0; error == 0 && i < journal->nodes.count; i++)
        look_in_store(survey, journal->nodes.items[i]);
    return error;
}

void survey_free(struct survey *survey)
{
    for (size_t i = survey->items.count; i-- > 0;) {
        const struct item *item = survey->items.items[i];
        if (item->is_opened && !item->is_removed)
            (void)set_mode(survey, item, item->status.st_mode);
    }
    for (size_t i = 0; survey->journal && i < survey->journal->nodes.count; i++) {
        struct node *node = survey->journal->nodes.items[i];
        node->item = NULL;
        for (struct slot *slot = node->slots; slot; slot = slot->next)
            slot->item = NULL;
    }
    scope_close(&survey->current_fd);
    free(survey->items.items);
    free(survey->spent.items);
    arena_free(&survey->store);
    *survey = SURVEY_NONE;
}
