#include "supervisor/undo/revival.h"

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

struct revival {
    struct survey *survey;
    uint64_t moment;
    end_state_listener *tell;
    void *context;
    size_t count;
    struct map seen;    /* the paths that have been looked at */
    const char *folder; /* of the config being read */
    const char *base;   /* where git stands when it runs a hook */
    int files_left;
};

static void tell_of(struct revival *revival, const char *path)
{
    revival->tell(path, "changed after the run, and would take effect again in git or another tool",
                  revival->context);
    revival->count++;
}

static void check_item(struct revival *revival, const struct item *item)
{
    AUTO_FREE char *path = item_path(revival->survey, item);
    int folder = item->parent ? survey_enter(revival->survey, item->parent) : -1;
    if (folder < 0 || end_state_has_changed(folder, item->name, revival->moment))
        tell_of(revival, path);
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
static bool check_path(struct revival *revival, const char *path)
{
    if (map_find(&revival->seen, path, strlen(path)))
        return false;
    map_insert(&revival->seen, path, strlen(path), 0);
    AUTO_FREE char *real = realpath(path, NULL);
    if (end_state_has_changed(AT_FDCWD, path, revival->moment) ||
        (real && strcmp(real, path) != 0 && end_state_has_changed(AT_FDCWD, real, revival->moment)))
        tell_of(revival, path);
    return true;
}

static void check_config_at(struct revival *revival, const char *path);

static int check_setting(const char *key, const char *value, void *context)
{
    struct revival *revival = context;
    bool is_include = git_key_is_include(key);
    if (!value || !*value || (!is_include && strcmp(key, "core.hookspath") != 0))
        return 0;
    const char *home = text_starts_with(value, "~/") ? getenv("HOME") : NULL;
    AUTO_FREE char *path = home ? locate(home, value + strlen("~/"))
                                : locate(is_include ? revival->folder : revival->base, value);
    if (check_path(revival, path) && is_include)
        check_config_at(revival, path);
    return 0;
}

/* `fd` has the contents that the config at `path` is going to have. */
static void check_config(struct revival *revival, int fd, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (revival->files_left-- <= 0 || buffer_read_fd(&text, fd, MAX_FOLLOWED_SIZE) < 0) {
        tell_of(revival, path);
        return;
    }
    const char *outer = revival->folder;
    AUTO_FREE char *folder = must(strndup(path, (size_t)(path_last_name(path) - path - 1) ?: 1));
    revival->folder = folder;
    (void)git_config_read(buffer_text(&text), text.length, check_setting, revival);
    revival->folder = outer;
}

static void check_config_at(struct revival *revival, const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    check_config(revival, fd, path);
}

static bool has_name(const struct slot *slot, const char *word)
{
    return protected_folds_to(slot->name, strlen(slot->name), word);
}

/* Whether a folder has a name now, or is going to have it again. */
static bool may_hold(struct survey *survey, const struct node *folder, const char *name)
{
    const struct slot *slot = journal_find_slot(survey->journal, folder, name);
    if (slot && slot->original)
        return true;
    int fd = folder->item ? survey_enter(survey, folder->item) : -1;
    return fd >= 0 && faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool may_be_git_dir(struct survey *survey, const struct node *folder)
{
    return (may_hold(survey, folder, "objects") && may_hold(survey, folder, "refs")) ||
           (may_hold(survey, folder, "HEAD") && may_hold(survey, folder, "commondir"));
}

static bool completes_git_dir(struct survey *survey, const struct slot *slot)
{
    static const char *const names[] = {"head", "objects", "refs", "commondir", "worktrees"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (has_name(slot, names[i]))
            return may_be_git_dir(survey, slot->folder);
    return false;
}

static void check_returning(struct revival *revival, const struct slot *slot)
{
    struct survey *survey = revival->survey;
    AUTO_FREE char *path = journal_path(slot);
    AUTO_FREE char *folder = must(strndup(path, (size_t)(path_last_name(path) - path - 1) ?: 1));
    AUTO_FREE char *worktree = text_ends_with(folder, "/.git") ? locate(folder, "..") : NULL;
    revival->base = worktree ?: folder;
    revival->files_left = MAX_FOLLOWED_FILES;
    if (S_ISLNK(slot->original->before.st_mode) && guarded_path(path, getenv("HOME"))) {
        AUTO_FREE char *target = locate(folder, slot->original->link_text);
        check_path(revival, target);
    }
    if ((has_name(slot, "config") || has_name(slot, "config.worktree")) &&
        (worktree || may_be_git_dir(survey, slot->folder))) {
        AUTO_FD int fd = journal_open_copy(survey->journal, slot->original);
        check_config(revival, fd, path);
    }
    if (slot->item || !slot->folder->item)
        return;
    if (has_name(slot, ".git")) {
        check_item(revival, slot->folder->item);
    } else if (completes_git_dir(survey, slot) && !guarded_path(path, NULL)) {
        check_item(revival, slot->folder->item);
        AUTO_FREE char *now = item_path(survey, slot->folder->item);
        AUTO_FREE char *config = locate(now, "config");
        AUTO_FREE char *former = locate(folder, "config");
        AUTO_FD int fd = open(config, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        check_config(revival, fd, former);
    }
}

struct overlap {
    const char *home;
    bool is_found;
};

static void find_overlap(const void *path, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct overlap *overlap = context;
    overlap->is_found |= path_is_within(path, overlap->home) || path_is_within(overlap->home, path);
}

/* The run may have moved such a place as well, and then the undo moves it back. */
static void check_moved(struct revival *revival, const struct item *item)
{
    if (!item->node || !item->node->home || item_is_home(item) ||
        item_is_kept(revival->survey, item))
        return;
    AUTO_FREE char *home = journal_path(item->node->home);
    struct overlap overlap = {home};
    map_each(&revival->seen, find_overlap, &overlap);
    if (overlap.is_found)
        check_item(revival, item);
}

size_t revival_find_edits(struct survey *survey, uint64_t moment, end_state_listener *tell,
                          void *context)
{
    struct revival revival = {survey, moment, tell, context};
    for (size_t i = 0; i < survey->journal->nodes.count; i++)
        for (const struct slot *slot = survey->journal->nodes.items[i]->slots; slot;
             slot = slot->next)
            if (slot->original && !(slot->item && item_is_home(slot->item)))
                check_returning(&revival, slot);
    for (size_t i = 0; revival.seen.count && i < survey->items.count; i++)
        check_moved(&revival, survey->items.items[i]);
    map_clear(&revival.seen);
    return revival.count;
}
