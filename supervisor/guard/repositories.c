#include "supervisor/guard/repositories.h"

#include "policy/base/text.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/trace.h"

#include <fcntl.h>

struct root {
    struct lead_share share;
    char folder[];
};

void repositories_mark(const struct inquiry *inquiry, const char *git_dir)
{
    struct repositories *known = &inquiry->guard->repositories;
    struct stat status;
    if (view_stat(&inquiry->view, git_dir, &status) == 0 && S_ISDIR(status.st_mode)) {
        struct file_key key = file_key_of(&status);
        map_insert(&known->git_dirs, &key, sizeof(key), 0);
    }
}

void repositories_unmark(struct repositories *known, const struct stat *status)
{
    struct file_key key = file_key_of(status);
    map_remove(&known->git_dirs, &key, sizeof(key));
}

/* Whether we cannot reach a path because of permissions that the run could have taken. */
static bool is_closed_off(const struct inquiry *inquiry, const char *target)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, target);
    struct stat status;
    if (view_stat(&inquiry->view, path.data, &status) != -EACCES)
        return false;
    do
        path_pop(&path);
    while (view_stat(&inquiry->view, path.data, &status) < 0 && path.length > 1);
    return path.length > 1 && status.st_uid == geteuid();
}

static bool is_hidden(const struct inquiry *inquiry, const char *folder)
{
    AUTO_FREE char *dot_git = view_join(folder, ".git");
    return is_closed_off(inquiry, dot_git);
}

static int find_hidden(const char *path, unsigned mask, void *inquiry)
{
    (void)mask;
    return is_closed_off(inquiry, path) ? -EACCES : 0;
}

/* Behind such a folder there may be a symlink or a hook that leads further. */
static bool has_hidden_lead(const struct inquiry *inquiry, const struct leads *leads)
{
    return leads_each(leads, find_hidden, (void *)inquiry) < 0;
}

static void forget(struct repositories *known, const char *folder)
{
    struct root *root = map_find(&known->roots, folder, strlen(folder));
    if (!root)
        return;
    leads_set_share(&known->leads, &root->share, &(struct leads){0}, 0);
    free((void *)root->share.records.items);
    map_remove(&known->roots, folder, strlen(folder));
}

void repositories_learn(const struct inquiry *inquiry, const char *folder)
{
    struct repositories *known = &inquiry->guard->repositories;
    if (guard_in_tmpdir(inquiry->guard, folder))
        return;
    AUTO_LEADS struct leads found = {0};
    if (!trace_root(inquiry, folder, &found)) {
        if (!is_hidden(inquiry, folder)) {
            forget(known, folder);
            return;
        }
        leads_add(&found, folder, LEAD_UNKNOWN);
    }
    leads_add(&found, folder, has_hidden_lead(inquiry, &found) ? LEAD_UNKNOWN : LEAD_WAY);
    size_t length = strlen(folder);
    struct root *root = map_insert(&known->roots, folder, length, sizeof(*root) + length + 1);
    root->share.owner = memcpy(root->folder, folder, length + 1);
    /* Making a config unreadable must not free what it was known to lead to. */
    bool is_unknown = leads_exactly_at(&found, folder) & LEAD_UNKNOWN;
    leads_set_share(&known->leads, &root->share, &found, is_unknown ? ~0U : 0);
    if (layout_is_complete(&inquiry->view, folder, NULL) && !is_hidden(inquiry, folder))
        repositories_mark(inquiry, folder);
}

static void learn_global(const struct inquiry *inquiry)
{
    struct repositories *known = &inquiry->guard->repositories;
    AUTO_LEADS struct leads found = {0};
    trace_global(inquiry, &found);
    known->global.owner = "";
    leads_set_share(&known->leads, &known->global, &found,
                    has_hidden_lead(inquiry, &found) ? ~0U : 0);
}

void repositories_note_loss(const struct inquiry *inquiry, const char *folder)
{
    if (map_find(&inquiry->guard->repositories.roots, folder, strlen(folder)))
        repositories_learn(inquiry, folder);
}

bool repositories_are_too_many(const struct repositories *known)
{
    return known->roots.count > REPOSITORIES_MAX || known->git_dirs.count > REPOSITORIES_MAX;
}

static void note_searched(struct repositories *known, const char *folder, size_t length)
{
    if (known->searched.count >= REPOSITORIES_MAX_SEARCHED)
        map_clear(&known->searched);
    map_insert(&known->searched, folder, length, 0);
}

void repositories_skip(struct repositories *known, const char *folder)
{
    note_searched(known, folder, strlen(folder));
}

/* A first look that takes the same time at any depth. `fd` is open on the folder, or negative. */
static bool may_be_root(const struct repositories *known, int fd, const char *folder, size_t length)
{
    static const char *const names[] = {".git", "objects", "commondir"};
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(fd, names[i], &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
            return true;
    return map_find(&known->roots, folder, length);
}

void repositories_search(const struct inquiry *inquiry, const char *path)
{
    struct repositories *known = &inquiry->guard->repositories;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (now.tv_sec - known->searched_since > REPOSITORIES_SEARCH_SECONDS) {
        map_clear(&known->searched);
        known->searched_since = now.tv_sec;
    }
    AUTO_FD int fd = -1;
    for (size_t length = strlen(path); length > 1;) {
        while (length > 1 && path[--length] != '/')
            continue;
        if (map_find(&known->searched, path, length))
            return;
        AUTO_FREE char *folder = must(strndup(path, length));
        AUTO_FD int below = take_fd(&fd);
        fd = below >= 0 ? openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC)
                        : view_open(&inquiry->view, folder, O_PATH | O_DIRECTORY);
        if (fd < 0 || may_be_root(known, fd, folder, length))
            repositories_learn(inquiry, folder);
        note_searched(known, path, length);
    }
}

static void learn_root(const void *folder, size_t length, void *value, void *inquiry)
{
    (void)value;
    if (length)
        repositories_learn(inquiry, folder);
    else
        learn_global(inquiry);
}

void repositories_learn_each(const struct inquiry *inquiry, const struct map *roots)
{
    map_each(roots, learn_root, (void *)inquiry);
}

bool repositories_refresh_at(const struct inquiry *inquiry, const char *path,
                             const struct stat *status)
{
    const struct leads *leads = &inquiry->guard->repositories.leads;
    AUTO_MAP struct map owners = {0};
    leads_owners_below(leads, path, &owners);
    leads_owners_above(leads, path, ~(unsigned)LEAD_WAY, &owners);
    if (status)
        leads_owners_of_file(leads, status, &owners);
    repositories_learn_each(inquiry, &owners);
    return owners.count > 0;
}

static char *existing(const struct inquiry *inquiry, const char *folder, const char *name)
{
    return view_may_hold(&inquiry->view, folder, name) ? view_join(folder, name) : NULL;
}

void repositories_start(const struct inquiry *inquiry)
{
    struct repositories *known = &inquiry->guard->repositories;
    const char *cwd = policy_cwd(inquiry->guard->policy);
    learn_global(inquiry);
    AUTO_FREE char *inside = view_join(cwd, ".git");
    repositories_search(inquiry, inside);

    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, cwd);
    while (!map_find(&known->roots, folder.data, folder.length)) {
        if (folder.length == 1)
            return;
        path_pop(&folder);
    }
    AUTO_LEADS struct leads unused = {0};
    AUTO_FREE char *git_dir = trace_git_dir(inquiry, folder.data, &unused);
    const char *own = git_dir ? git_dir : folder.data;
    AUTO_FREE char *common = trace_common_dir(inquiry, own, &unused);
    known->own_configs[0] = existing(inquiry, common, "config");
    known->own_configs[1] = existing(inquiry, own, "config.worktree");
}

bool repositories_hold_own_config(const struct repositories *known, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(known->own_configs); i++) {
        const char *config = known->own_configs[i];
        size_t length = strlen(path);
        if (config && strncasecmp(config, path, length) == 0 &&
            (config[length] == '/' || !config[length]))
            return true;
    }
    return false;
}

static void release_root(const void *folder, size_t length, void *value, void *context)
{
    (void)folder, (void)length, (void)context;
    const struct root *root = value;
    free((void *)root->share.records.items);
}

void repositories_free(struct repositories *known)
{
    map_each(&known->roots, release_root, NULL);
    free((void *)known->global.records.items);
    map_clear(&known->roots);
    map_clear(&known->git_dirs);
    map_clear(&known->searched);
    leads_clear(&known->leads);
    for (size_t i = 0; i < COUNT_OF(known->own_configs); i++)
        free(known->own_configs[i]);
}
