#include "supervisor/guard/vet.h"

#include "policy/base/text.h"
#include "policy/git/control.h"
#include "policy/git/hooks.h"
#include "policy/git/index.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/links.h"
#include "supervisor/guard/publish.h"

#include <fcntl.h>

enum {
    MAX_SHARED_INDEXES = 1024,
};

const struct rule vet_hooks_rule = {
    .text = "git hooks",
    .source = "built-in",
    .advice = "git would run them later, outside the sandbox; manage hooks outside the run",
};

const struct rule vet_config_rule = {
    .text = "git config",
    .source = "built-in",
    .advice = "only `git config` changes that run no program pass; filesystem.allowGitConfig "
              "lifts this",
};

const struct rule vet_pointer_rule = {
    .text = "git directory",
    .source = "built-in",
    .advice = "a repository may only lead to a place that the run cannot have prepared to run a "
              "program",
};

const struct rule vet_steps_rule = {
    .text = "git rebase state",
    .source = "built-in",
    .advice = "git would act on an exec step, a custom strategy or such an option later, outside "
              "the sandbox",
};

const struct rule vet_hook_settings_rule = {
    .text = "git config",
    .source = "built-in",
    .advice = "settings that define hooks or lead to them cannot be removed; "
              "filesystem.allowGitConfig lifts this",
};

static const struct rule remote_rule = {
    .text = "git remote file",
    .source = "built-in",
    .advice = "it could name a helper program for git to run; use `git remote add`",
};

const struct rule vet_too_many_rule = {
    .text = "too many git repositories",
    .source = "built-in",
    .advice = "stile keeps track of 65536 git directories and worktrees in one run; delete some, "
              "or start another run",
};

static const struct rule index_rule = {
    .text = "git index",
    .source = "built-in",
    .advice = "git would later write this path, which is in a .git or outside the worktree",
};

const struct rule *vet_rule_of(enum role role)
{
    switch (role) {
    case ROLE_HOOKS:
    case ROLE_SAMPLE:
    case ROLE_HOOK:
    case ROLE_LFS_HOOK:
        return &vet_hooks_rule;
    case ROLE_REMOTE:
        return &remote_rule;
    case ROLE_CONFIG:
        return &vet_config_rule;
    case ROLE_STATE_FOLDER:
    case ROLE_TODO:
    case ROLE_STRATEGY:
    case ROLE_OPTIONS:
    case ROLE_APPLY_OPTIONS:
        return &vet_steps_rule;
    case ROLE_INDEX:
        return &index_rule;
    default:
        return &vet_pointer_rule;
    }
}

int vet_refuse_unread(struct inquiry *inquiry, enum role role, int error, const char *detail)
{
    if (error != -EFBIG)
        return inquiry_refuse(inquiry, vet_rule_of(role), detail);
    AUTO_FREE char *cap =
        text_format("this control file may have %zu MiB at most", layout_size_limit(role) >> 20);
    return inquiry_refuse(inquiry, &inquiry_cap_rule, cap);
}

struct config_place {
    struct inquiry *inquiry;
    const char *path;
};

static bool may_use_worktree(const char *value, void *context)
{
    const struct config_place *place = context;
    struct inquiry *inquiry = place->inquiry;
    /* In an included file, the value is relative to a git directory that we cannot name. */
    if (!guard_is_named(place->path, "config") && !guard_is_named(place->path, "config.worktree"))
        return false;
    AUTO_FREE char *git_dir = view_parent(place->path);
    AUTO_FREE char *worktree = view_resolve(&inquiry->view, git_dir, value, NULL, NULL);
    return vet_may_be_worktree(inquiry, worktree) &&
           vet_new_repository(inquiry, git_dir, worktree) == 0;
}

static int vet_review(struct inquiry *inquiry, enum role role, const char *path,
                      const struct buffer *before, const struct buffer *after)
{
    static const enum git_file files[] = {
        [ROLE_CONFIG] = GIT_FILE_CONFIG,       [ROLE_TODO] = GIT_FILE_TODO,
        [ROLE_STRATEGY] = GIT_FILE_STRATEGY,   [ROLE_OPTIONS] = GIT_FILE_OPTIONS,
        [ROLE_APPLY_OPTIONS] = GIT_FILE_APPLY,
    };
    struct config_place place = {inquiry, path};
    struct git_review review = {files[role], before, after, may_use_worktree, &place};
    AUTO_BUFFER struct buffer offence = {0};
    if (!git_review_passes(&review, &offence))
        return inquiry_refuse(inquiry, vet_rule_of(role), buffer_text(&offence));
    if (role != ROLE_CONFIG)
        return 0;
    review.leads_to_hooks =
        leads_along(&inquiry->guard->repositories.leads, path).at & LEAD_SETS_HOOKS;
    if (!git_review_keeps_hooks(&review, &offence))
        return inquiry_refuse(inquiry, &vet_hook_settings_rule, buffer_text(&offence));
    return vet_inputs(inquiry, path, after);
}

/*
 * A common directory needs no HEAD, so only its `worktrees` folder shows a later run what it is.
 * That is the one place where git itself points.
 */
static int vet_commondir(struct inquiry *inquiry, const char *git_dir, const char *text)
{
    AUTO_FREE char *owner = layout_worktree_owner(git_dir);
    AUTO_FREE char *target = view_resolve(&inquiry->view, git_dir, text, NULL, NULL);
    bool is_direct = strcmp(text, "../..") == 0 || strcmp(text, "../../") == 0 ||
                     (text_starts_with(text, target) && strlen(text) <= strlen(target) + 1);
    if (!owner || strcmp(owner, target) != 0 || !is_direct)
        return inquiry_refuse(inquiry, &vet_pointer_rule, target);
    return 0;
}

/* `git worktree repair` and `remove` act on the folder that this names. */
static int vet_back_pointer(struct inquiry *inquiry, const char *git_dir, const char *text)
{
    AUTO_FREE char *target = view_resolve(&inquiry->view, git_dir, text, NULL, NULL);
    if (!guard_may_write(inquiry->guard, target))
        return inquiry_refuse(inquiry, &vet_pointer_rule, target);
    return 0;
}

static bool is_in_root(const char *name)
{
    return view_may_hold(&(struct view){0}, "/", name);
}

static int vet_index(struct inquiry *inquiry, const struct buffer *index)
{
    AUTO_BUFFER struct buffer offence = {0};
    if (git_index_passes(index, is_in_root, &offence))
        return 0;
    return inquiry_refuse(inquiry, &index_rule, buffer_text(&offence));
}

int vet_contents(struct inquiry *inquiry, enum role role, const char *path,
                 const struct buffer *before, const struct buffer *after)
{
    if (role == ROLE_INDEX)
        return vet_index(inquiry, after);
    if (role == ROLE_LFS_HOOK)
        return git_hook_is_lfs(path_last_name(path), after)
                   ? 0
                   : inquiry_refuse(inquiry, &vet_hooks_rule, "it is not git-lfs's own text");
    if (role != ROLE_DOT_GIT && role != ROLE_COMMONDIR && role != ROLE_BACK_POINTER)
        return vet_review(inquiry, role, path, before, after);

    const char *prefix = role == ROLE_DOT_GIT ? "gitdir: " : "";
    AUTO_FREE char *old_text = git_pointer_text(before, prefix);
    AUTO_FREE char *text = git_pointer_text(after, prefix);
    AUTO_FREE char *folder = view_parent(path);
    if (text && old_text && strcmp(text, old_text) == 0)
        return 0;
    /* Other implementations of git are laxer about the prefix and about blanks. */
    if (!text)
        return strstr(buffer_text(after), "gitdir:") && role == ROLE_DOT_GIT
                   ? inquiry_refuse(inquiry, &vet_pointer_rule, "a malformed pointer")
                   : 0;
    if (!*text || strlen(text) >= PATH_MAX || strchr(" \t", text[0]) ||
        strchr(" \t", text[strlen(text) - 1]) || strpbrk(text, "\r\n"))
        return inquiry_refuse(inquiry, &vet_pointer_rule, "a malformed pointer");
    if (role == ROLE_DOT_GIT)
        return vet_pointer(inquiry, folder, text);
    if (role == ROLE_COMMONDIR)
        return vet_commondir(inquiry, folder, text);
    return vet_back_pointer(inquiry, folder, text);
}

static int replace_with_copy(struct inquiry *inquiry, const char *path,
                             const struct buffer *contents, const struct stat *status)
{
    AUTO_FREE char *now = view_before(&inquiry->view, path);
    if (!guard_may_write(inquiry->guard, now))
        return 0;
    inquiry->needs_copies = true;
    if (!inquiry->makes_copies)
        return 0;
    AUTO_FREE char *parent = view_parent(path);
    AUTO_FD int folder = view_open(&inquiry->view, parent, O_PATH | O_DIRECTORY);
    return folder < 0 ? folder : publish_file(folder, path_last_name(path), contents, status, 0);
}

int vet_control_file(struct inquiry *inquiry, enum role role, const char *path, bool copy)
{
    struct stat status;
    int error = view_stat(&inquiry->view, path, &status);
    if (view_is_absent(error) || (error == 0 && S_ISDIR(status.st_mode)))
        return 0;
    AUTO_BUFFER struct buffer contents = {0};
    error = role == ROLE_STATE_FOLDER
                ? -ENOTDIR
                : view_read_up_to(&inquiry->view, path, &contents, layout_size_limit(role));
    if (error < 0)
        return vet_refuse_unread(inquiry, role, error, path);
    error = vet_contents(inquiry, role, path, &(struct buffer){0}, &contents);
    if (error == 0 && copy && replace_with_copy(inquiry, path, &contents, &status) < 0)
        return inquiry_refuse(inquiry, vet_rule_of(role), path);
    return error;
}

bool vet_was_guarded(const struct inquiry *inquiry, const char *folder)
{
    AUTO_FREE char *now = view_before(&inquiry->view, folder);
    struct view present = {.near_path = inquiry->view.near_path, .near = inquiry->view.near};
    if (!now || guard_in_tmpdir(inquiry->guard, now))
        return false;
    /*
     * A pointer is no proof, as an earlier run may have left it dangling; nor is a folder that
     * only looks complete because it cannot be searched.
     */
    AUTO_FREE char *inside = view_join(now, ".");
    struct stat status;
    return guard_is_named(now, ".git") ||
           (view_stat(&present, inside, &status) == 0 && layout_is_complete(&present, now, NULL));
}

struct listing {
    struct inquiry *inquiry;
    const char *folder;
    struct map paths;
    bool copy;
    int error;
};

static int note_entry(const struct scan_item *item, void *context)
{
    struct listing *found = context;
    AUTO_FREE char *path = view_join(found->folder, item->name);
    if (layout_is_object_name(item->name))
        return inquiry_refuse(found->inquiry, &vet_pointer_rule, path);
    if (guard_is_named(path, LAYOUT_SHARED_INDEX))
        map_insert(&found->paths, path, strlen(path), 0);
    if (found->paths.count > MAX_SHARED_INDEXES)
        return inquiry_refuse(found->inquiry, &inquiry_cap_rule,
                              "a new git directory may have 1024 shared indexes at most");
    return SCAN_SKIP;
}

static void vet_shared_index(const void *path, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct listing *found = context;
    if (found->error == 0)
        found->error = vet_control_file(found->inquiry, ROLE_INDEX, path, found->copy);
}

/* Judges the entries whose names vary. All are listed first, as each copy changes the folder. */
static int vet_listing(struct inquiry *inquiry, const char *folder, bool copy)
{
    struct listing found = {inquiry, folder, .copy = copy};
    AUTO_FD int fd = view_open(&inquiry->view, folder, O_PATH | O_DIRECTORY);
    found.error = fd < 0 ? fd : scan_tree(fd, ".", note_entry, &found);
    if (found.error < 0 && !inquiry->rule)
        found.error = inquiry_refuse(inquiry, &vet_pointer_rule, "the folder cannot be searched");
    map_each(&found.paths, vet_shared_index, &found);
    map_clear(&found.paths);
    return found.error;
}

int vet_hooks_folder(struct inquiry *inquiry, const char *folder, bool copy)
{
    if (layout_has_hooks(&inquiry->view, folder))
        return inquiry_refuse(inquiry, &vet_hooks_rule, folder);
    int error = 0;
    for (const char *const *name = git_lfs_hook_names; *name && error == 0; name++) {
        AUTO_FREE char *path = view_join(folder, *name);
        error = vet_control_file(inquiry, ROLE_LFS_HOOK, path, copy);
    }
    return error;
}

static int vet_remote_folders(struct inquiry *inquiry, const char *git_dir)
{
    for (const char *const *name = layout_remote_folders; *name; name++) {
        AUTO_FREE char *folder = view_join(git_dir, *name);
        if (layout_has_entries(&inquiry->view, folder))
            return inquiry_refuse(inquiry, &remote_rule, folder);
    }
    return 0;
}

int vet_git_dir(struct inquiry *inquiry, const char *folder)
{
    AUTO_FREE char *hooks = view_join(folder, "hooks");
    struct stat status;
    bool is_link = view_stat(&inquiry->view, hooks, &status) == 0 && S_ISLNK(status.st_mode);
    if (is_link)
        return inquiry_refuse(inquiry, &vet_hooks_rule, hooks);

    bool copy = !vet_was_guarded(inquiry, folder);
    int error = vet_hooks_folder(inquiry, hooks, copy);
    if (error < 0 || (error = vet_remote_folders(inquiry, folder)) < 0)
        return error;
    bool any_config = policy_switches(inquiry->guard->policy)->allow_git_config;
    for (const struct control_file *file = layout_control_files; file->name; file++) {
        if (file->role == ROLE_CONFIG && any_config)
            continue;
        AUTO_FREE char *parent = file->folder ? view_join(folder, file->folder) : NULL;
        AUTO_FREE char *path = view_join(parent ? parent : folder, file->name);
        error = vet_control_file(inquiry, file->role, path, copy);
        if (error < 0)
            return error;
    }
    error = vet_listing(inquiry, folder, copy);
    return error < 0 ? error : links_check_git_dir(inquiry, folder);
}
