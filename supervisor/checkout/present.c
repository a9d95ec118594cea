/* Tells the versions that the user has on disk from those that a run puts there. */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/names/protected.h"
#include "supervisor/checkout/transaction.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>

enum {
    MAX_NOTED = 1024, /* the rest are noted when git replaces them */
    MAX_NOTED_SIZE = 256 << 10,
};

static const struct policy *policy_of(const struct checkouts *checkouts)
{
    return session_policy(checkouts->command->session);
}

/* Whether a path is protected by a name that starts at `from` or later, or may lead to one. */
static bool has_name(const struct policy *policy, const char *path, size_t from, bool or_partly)
{
    for (struct protected_match match = {0}; protected_next(path, policy_home(policy), &match);)
        if (match.start >= from && (or_partly || !match.is_partial))
            return true;
    return false;
}

bool present_is_protected(const struct checkouts *checkouts, const char *path)
{
    return !git_path_is_internal(path) && has_name(policy_of(checkouts), path, 0, false);
}

struct folder_walk {
    struct checkouts *checkouts;
    const char *folder;
    size_t count;
};

static int note_item(const struct scan_item *item, void *context)
{
    struct folder_walk *walk = context;
    const struct policy *policy = policy_of(walk->checkouts);
    AUTO_FREE char *path = text_format("%s%s", walk->folder, item->relative);
    struct stat status;
    if (!has_name(policy, path, strlen(walk->folder), item->type != DT_REG) ||
        git_path_is_internal(path) || strcmp(item->name, "node_modules") == 0)
        return SCAN_SKIP;
    if (walk->count++ == MAX_NOTED)
        return -E2BIG;
    if (item->type == DT_REG && fstatat(item->parent, item->name, &status, 0) == 0 &&
        status.st_size <= MAX_NOTED_SIZE)
        store_admit_present(walk->checkouts->store, policy, path, false);
    return 0;
}

static int stat_index(const char *project, struct stat *status)
{
    AUTO_FREE char *index = text_format("%s/.git/index", project);
    int error = errno_of(stat(index, status));
    if (error != -ENOTDIR)
        return error;
    AUTO_FREE char *pointer = tree_view_parent(index);
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, pointer, PATH_MAX) < 0 ||
        !text_starts_with(buffer_text(&text), "gitdir: "))
        return error;
    buffer_truncate(&text, strcspn(text.data, "\r\n"));
    buffer_add(&text, "/index");
    AUTO_FREE char *linked = path_absolute(project, text.data + strlen("gitdir: "));
    return errno_of(stat(linked, status));
}

/* Git can only bring back a version that has been in the index, so most runs need not look. */
void present_note_project(struct checkouts *checkouts)
{
    struct folder_walk walk = {checkouts, policy_cwd(policy_of(checkouts))};
    struct stat index;
    if (checkouts->store < 0 || stat_index(walk.folder, &index) < 0 ||
        store_has_seen(checkouts->store, walk.folder, index.st_ctim))
        return;
    (void)scan_tree(AT_FDCWD, walk.folder, note_item, &walk);
    store_set_seen(checkouts->store, walk.folder, index.st_ctim);
}

static void mark_as_written(struct checkouts *checkouts, const char *path)
{
    const struct policy *policy = policy_of(checkouts);
    struct protected_match match = {0};
    bool is_lifted = false;
    while (!is_lifted && protected_next(path, policy_home(policy), &match))
        is_lifted = !match.is_partial && protected_is_lifted(policy, path, &match);
    if (!is_lifted || !policy_check_path(policy, ACCESS_WRITE, path).allow)
        return;
    LOCKED(&checkouts->mutex);
    if (checkouts->written.count == CHECKOUT_MAX_MARKS ||
        map_find(&checkouts->written, path, strlen(path)))
        return;
    map_insert(&checkouts->written, path, strlen(path), 0);
    store_run_writes(checkouts->store, path);
}

static int mark_item(const struct scan_item *item, void *context)
{
    const struct folder_walk *walk = context;
    AUTO_FREE char *path = text_format("%s%s", walk->folder, item->relative);
    mark_as_written(walk->checkouts, path);
    return 0;
}

void present_before_change(struct checkouts *checkouts, const struct change *change)
{
    mark_as_written(checkouts, change->entry->path);
    if (!change->to)
        return;
    mark_as_written(checkouts, change->to->path);
    if (S_ISDIR(change->entry->status.st_mode) &&
        has_name(policy_of(checkouts), change->to->path, 0, true))
        (void)scan_tree(change->entry->parent, change->entry->name, mark_item,
                        &(struct folder_walk){checkouts, change->to->path});
}

/* The guard lets any program delete a protected file in a subfolder, but not make it again. */
void present_before_deletion(struct checkouts *checkouts, const struct entry *entry)
{
    if (!S_ISDIR(entry->status.st_mode) && checkouts->marks < CHECKOUT_MAX_MARKS &&
        entry->status.st_ctim.tv_sec * 1000000000 + entry->status.st_ctim.tv_nsec <
            checkouts->started) {
        checkouts->marks++;
        store_admit_present(checkouts->store, policy_of(checkouts), entry->path, false);
    }
}

/* What changes after this is the user's. */
void present_command_ended(struct checkouts *checkouts)
{
    LOCKED(&checkouts->mutex);
    MAP_FOREACH(pair, &checkouts->written)
        store_run_wrote(checkouts->store, policy_of(checkouts), pair.key);
    map_clear(&checkouts->written);
}
