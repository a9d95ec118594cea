/*
 * A run can remove the name that makes git or another tool use a place, such as a bare repository's
 * HEAD. No guard then stops a later run from writing there, and an undo that brings the name back
 * would activate what was written. So such places must not have changed since the run.
 */
#include "supervisor/undo/check.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/config.h"
#include "policy/git/keys.h"
#include "policy/names/protected.h"
#include "supervisor/undo/guarded.h"

#include <fcntl.h>

enum {
    MAX_FOLLOWED_SIZE = 4 << 20,
    MAX_FOLLOWED_FILES = 1024,
};

struct reactivation {
    struct check_findings *findings;
    struct inventory *inventory;
    uint64_t moment;
    struct map seen;    /* the paths that have been looked at */
    const char *folder; /* of the config being read */
    const char *base;   /* git's working directory when it runs a hook */
    int files_left;
};

static void report(struct reactivation *check, const char *path)
{
    check_report(check->findings, path,
                 "changed after the run, and would take effect again in git or another tool");
}

static void check_item(struct reactivation *check, const struct item *item)
{
    AUTO_FREE char *path = inventory_path(check->inventory, item);
    int folder = item->parent ? inventory_enter(check->inventory, item->parent) : -1;
    if (folder < 0 || end_state_has_changed(folder, item->name, check->moment))
        report(check, path);
}

/* Where `text` leads from `folder`, even through folders that the undo has yet to bring back. */
static char *locate(const char *folder, const char *text)
{
    struct buffer path = {0};
    buffer_add(&path, text[0] == '/' ? "/" : folder);
    while (*text) {
        size_t length = strcspn(text, "/");
        if (length == 2 && text_starts_with(text, "..")) {
            AUTO_FREE char *real = realpath(path.data, NULL);
            if (real) {
                buffer_truncate(&path, 0);
                buffer_add(&path, real);
            }
            path_pop(&path);
        } else if (length > 1 || (length && text[0] != '.')) {
            path_push(&path, text, length);
        }
        text += length + (text[length] == '/');
    }
    return buffer_take(&path);
}

/* Returns false if the path has been checked before. */
static bool check_path(struct reactivation *check, const char *path)
{
    if (map_find(&check->seen, path, strlen(path)))
        return false;
    map_insert(&check->seen, path, strlen(path), 0);
    AUTO_FREE char *real = realpath(path, NULL);
    if (end_state_has_changed(AT_FDCWD, path, check->moment) ||
        (real && strcmp(real, path) != 0 && end_state_has_changed(AT_FDCWD, real, check->moment)))
        report(check, path);
    return true;
}

static void check_config_at(struct reactivation *check, const char *path);

static int check_setting(const char *key, const char *value, void *context)
{
    struct reactivation *check = context;
    bool is_include = git_key_is_include(key);
    if (!value || !*value || (!is_include && strcmp(key, "core.hookspath") != 0))
        return 0;
    const char *home = text_starts_with(value, "~/") ? getenv("HOME") : NULL;
    AUTO_FREE char *path = home ? locate(home, value + strlen("~/"))
                                : locate(is_include ? check->folder : check->base, value);
    if (check_path(check, path) && is_include)
        check_config_at(check, path);
    return 0;
}

/* `fd` has the contents that the config at `path` is going to have. */
static void check_config(struct reactivation *check, int fd, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (check->files_left-- <= 0 || buffer_read_fd(&text, fd, MAX_FOLLOWED_SIZE) < 0) {
        report(check, path);
        return;
    }
    const char *outer = check->folder;
    AUTO_FREE char *folder = must(strndup(path, (size_t)(path_last_name(path) - path - 1) ?: 1));
    check->folder = folder;
    (void)git_config_read(buffer_text(&text), text.length, check_setting, check);
    check->folder = outer;
}

static void check_config_at(struct reactivation *check, const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    check_config(check, fd, path);
}

static bool has_name(const struct undo_slot *slot, const char *word)
{
    return protected_folds_to(slot->name, strlen(slot->name), word);
}

/* Whether a folder has a name now, or is going to have it again. */
static bool may_hold(struct inventory *inventory, const struct undo_node *folder, const char *name)
{
    const struct undo_slot *slot = journal_find_slot(inventory->journal, folder, name);
    if (slot && slot->original)
        return true;
    int fd = folder->item ? inventory_enter(inventory, folder->item) : -1;
    return fd >= 0 && faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool may_be_git_dir(struct inventory *inventory, const struct undo_node *folder)
{
    return (may_hold(inventory, folder, "objects") && may_hold(inventory, folder, "refs")) ||
           (may_hold(inventory, folder, "HEAD") && may_hold(inventory, folder, "commondir"));
}

static bool completes_git_dir(struct inventory *inventory, const struct undo_slot *slot)
{
    static const char *const names[] = {"head", "objects", "refs", "commondir", "worktrees"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (has_name(slot, names[i]))
            return may_be_git_dir(inventory, slot->folder);
    return false;
}

static void check_returning(struct reactivation *check, const struct undo_slot *slot)
{
    struct inventory *inventory = check->inventory;
    AUTO_FREE char *path = journal_path(slot);
    AUTO_FREE char *folder = must(strndup(path, (size_t)(path_last_name(path) - path - 1) ?: 1));
    AUTO_FREE char *worktree = text_ends_with(folder, "/.git") ? locate(folder, "..") : NULL;
    check->base = worktree ?: folder;
    check->files_left = MAX_FOLLOWED_FILES;
    if (S_ISLNK(slot->original->before.st_mode) && guarded_path(path, getenv("HOME"))) {
        AUTO_FREE char *target = locate(folder, slot->original->link_text);
        check_path(check, target);
    }
    if ((has_name(slot, "config") || has_name(slot, "config.worktree")) &&
        (worktree || may_be_git_dir(inventory, slot->folder))) {
        AUTO_FD int fd = journal_open_copy(inventory->journal, slot->original);
        check_config(check, fd, path);
    }
    if (slot->item || !slot->folder->item)
        return;
    if (has_name(slot, ".git")) {
        check_item(check, slot->folder->item);
    } else if (completes_git_dir(inventory, slot) && !guarded_path(path, NULL)) {
        check_item(check, slot->folder->item);
        AUTO_FREE char *now = inventory_path(inventory, slot->folder->item);
        AUTO_FREE char *config = locate(now, "config");
        AUTO_FREE char *former = locate(folder, "config");
        AUTO_FD int fd = open(config, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        check_config(check, fd, former);
    }
}

/* The run may have moved such a place as well, and then the undo moves it back. */
static void check_moved(struct reactivation *check, const struct item *item)
{
    if (!item->node || !item->node->origin || inventory_is_in_place(item) ||
        inventory_is_in_store(check->inventory, item))
        return;
    AUTO_FREE char *origin = journal_path(item->node->origin);
    MAP_FOREACH(path, &check->seen) {
        if (path_is_within(path.key, origin) || path_is_within(origin, path.key)) {
            check_item(check, item);
            return;
        }
    }
}

void check_reactivation(struct check_findings *findings, uint64_t moment)
{
    struct inventory *inventory = findings->inventory;
    struct reactivation check = {findings, inventory, moment};
    for (size_t i = 0; i < inventory->journal->nodes.count; i++)
        for (const struct undo_slot *slot = inventory->journal->nodes.items[i]->slots; slot;
             slot = slot->next)
            if (slot->original && !(slot->item && inventory_is_in_place(slot->item)))
                check_returning(&check, slot);
    for (size_t i = 0; check.seen.count && i < inventory->items.count; i++)
        check_moved(&check, inventory->items.items[i]);
    map_clear(&check.seen);
}
