#include "supervisor/guard/git.h"

#include "policy/base/text.h"
#include "supervisor/guard/links.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/move.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/vet.h"

#include <fcntl.h>
#include <stdio.h>

static const struct rule own_config_rule = {
    .text = "git config",
    .source = "built-in",
    .advice = "the config of the repository that the run started in cannot be removed or moved",
};

static const struct rule unknown_rule = {
    .text = "unreadable git repository",
    .source = "built-in",
    .advice = "stile cannot tell where its hooks are; make the folder and its git config readable",
};

static int refuse(struct inquiry *inquiry, enum role role)
{
    return inquiry_refuse(inquiry, vet_rule_of(role), NULL);
}

static bool has_judged_contents(enum role role)
{
    return role >= ROLE_DOT_GIT;
}

static unsigned leads_at(const struct inquiry *inquiry, const char *path)
{
    return leads_along(&inquiry->guard->repositories.leads, path).at;
}

/* Refuses to take away a config that sets hooks, or a symlink that leads to one. */
static int check_hook_settings(struct inquiry *inquiry, const char *path)
{
    return leads_at(inquiry, path) & LEAD_SETS_HOOKS
               ? inquiry_refuse(inquiry, &vet_hook_settings_rule, NULL)
               : 0;
}

bool git_guard_needs_gate(const struct change *change)
{
    const struct entry *made = change->to ? change->to : change->entry;
    return !made->exists && (layout_is_marker(made->path) || guard_is_named(made->path, ".git"));
}

/* Finds the repositories above a path, and refuses to go on where their hooks could be anywhere. */
static int look_around(struct inquiry *inquiry, const char *path, bool may_repair)
{
    struct repositories *known = &inquiry->guard->repositories;
    repositories_search(inquiry, path);
    if (may_repair)
        return 0;
    if (repositories_are_too_many(known))
        return inquiry_refuse(inquiry, &vet_too_many_rule, NULL);
    if (leads_are_too_many(&known->leads))
        return inquiry_refuse(inquiry, &inquiry_cap_rule, INQUIRY_TOO_MANY_LEADS);
    unsigned above = leads_along(&known->leads, path).above;
    if (above & LEAD_OVERSIZE)
        return inquiry_refuse(inquiry, &inquiry_cap_rule,
                              "a repository's config is at most 1024 files of 4 MiB each");
    return above & LEAD_UNKNOWN ? inquiry_refuse(inquiry, &unknown_rule, NULL) : 0;
}

/* Judges the folder of a new name, if that name is the last that it lacks to be a git directory. */
static int check_completion(struct inquiry *inquiry, const char *path)
{
    if (!layout_is_marker(path))
        return 0;
    AUTO_FREE char *folder = view_parent(path);
    if (!layout_is_complete(&inquiry->view, folder, path) || vet_was_guarded(inquiry, folder))
        return 0;
    int error = vet_git_dir(inquiry, folder);
    if (error == 0)
        error = vet_new_repository(inquiry, folder, NULL);
    if (error == 0)
        repositories_mark(inquiry, folder);
    return error;
}

/* Refuses to change a hook or config through another name that it had before the run. */
static int check_alias(struct inquiry *inquiry, const struct entry *entry)
{
    if (entry->exists && S_ISREG(entry->status.st_mode) &&
        entry->status.st_nlink > (entry->is_unlinked ? 0 : 1) &&
        leads_have_file(&inquiry->guard->repositories.leads, &entry->status))
        return inquiry_refuse(inquiry, &vet_hooks_rule, "a hard link to a hook or a git config");
    return 0;
}

static int check_write(struct inquiry *inquiry, const struct change *change, enum role role)
{
    /* The file has no name, and can get one only by a link. */
    if ((change->flags & O_TMPFILE) == O_TMPFILE)
        return 0;
    if (role == ROLE_NONE && leads_at(inquiry, change->entry->path) & LEAD_GIT_DIR)
        return refuse(inquiry, ROLE_DOT_GIT);
    if (role == ROLE_NONE || role == ROLE_SAMPLE)
        return check_alias(inquiry, change->entry);
    if (!has_judged_contents(role))
        return refuse(inquiry, role);
    if (!change->is_open ||
        (change->entry->exists && !(change->flags & O_TRUNC) && change->entry->status.st_size > 0))
        return inquiry_refuse(inquiry, vet_rule_of(role), "it can only be replaced as a whole");
    inquiry->must_act = true;
    return 0;
}

static int check_attrib(struct inquiry *inquiry, const struct change *change, enum role role)
{
    const struct entry *entry = change->entry;
    /* Git passes over a global config that it cannot read. */
    if (!change->sets_times && !(change->mode & S_IRUSR) &&
        check_hook_settings(inquiry, entry->path) < 0)
        return -EACCES;
    if (role == ROLE_HOOK || role == ROLE_COPY ||
        (role == ROLE_HOOKS && layout_has_hooks(&inquiry->view, entry->path)))
        return refuse(inquiry, role);
    return has_judged_contents(role) ? 0 : check_alias(inquiry, entry);
}

static int check_mkdir(struct inquiry *inquiry, const char *path, enum role role)
{
    if (role == ROLE_HOOK || role == ROLE_LFS_HOOK || role == ROLE_SAMPLE || role == ROLE_COPY ||
        role == ROLE_OBJECT_NAME)
        return refuse(inquiry, role);
    if (role != ROLE_DOT_GIT)
        return 0;
    AUTO_FREE char *worktree = view_parent(path);
    return vet_new_repository(inquiry, path, worktree);
}

/* A symlink, a hard link or a special file: none of them has contents that could be judged. */
static int check_indirect(struct inquiry *inquiry, const char *path, enum role role,
                          const char *link_text, bool is_symlink)
{
    if (role == ROLE_DOT_GIT && link_text) {
        AUTO_FREE char *folder = view_parent(path);
        return vet_pointer(inquiry, folder, link_text);
    }
    if (role != ROLE_NONE)
        return refuse(inquiry, role);
    if (leads_at(inquiry, path) & (is_symlink ? LEAD_WAY : LEAD_GIT_DIR))
        return inquiry_refuse(inquiry, &vet_pointer_rule, "a repository leads through this name");
    return is_symlink && !guard_in_tmpdir(inquiry->guard, path)
               ? links_check_one(inquiry, path, link_text)
               : 0;
}

static int check_removal(struct inquiry *inquiry, const struct entry *entry, enum role role)
{
    struct guard *guard = inquiry->guard;
    bool is_folder = S_ISDIR(entry->status.st_mode);
    if ((role == ROLE_HOOK && !is_folder) ||
        (role == ROLE_HOOKS && !is_folder && layout_has_hooks(&inquiry->view, entry->path)))
        return refuse(inquiry, role);
    if (!is_folder && !policy_switches(guard->policy)->allow_git_config &&
        repositories_hold_own_config(&guard->repositories, entry->path))
        return inquiry_refuse(inquiry, &own_config_rule, NULL);
    return check_hook_settings(inquiry, entry->path);
}

static int check_contents(struct inquiry *inquiry, enum role role, const char *path)
{
    AUTO_BUFFER struct buffer before = {0};
    if (role != ROLE_INDEX && view_read(&inquiry->view, path, &before) < 0)
        buffer_truncate(&before, 0);
    return vet_contents(inquiry, role, path, &before, &inquiry->contents);
}

static int check_staged(struct inquiry *inquiry, const char *path)
{
    if (guard_in_tmpdir(inquiry->guard, path))
        return 0;
    int error = look_around(inquiry, path, false);
    if (error == 0)
        error = check_completion(inquiry, path);
    if (error < 0)
        return error;
    enum role role = layout_role(inquiry, path);
    if (has_judged_contents(role))
        return check_contents(inquiry, role, path);
    return role == ROLE_NONE || role == ROLE_SAMPLE ? 0 : refuse(inquiry, role);
}

static int check_departure(struct inquiry *inquiry, const struct entry *source, const char *to)
{
    struct guard *guard = inquiry->guard;
    enum role role = layout_role(inquiry, source->path);
    struct leads_along along = leads_along(&guard->repositories.leads, source->path);
    inquiry->frees_lead |= (along.at | along.above) & (LEAD_CONFIG | LEAD_HOOKS | LEAD_MANAGED);
    if (!S_ISDIR(source->status.st_mode))
        return check_removal(inquiry, source, role);
    if (role == ROLE_HOOK || (role == ROLE_HOOKS && layout_has_hooks(&inquiry->view, source->path)))
        return refuse(inquiry, role);
    if (repositories_hold_own_config(&guard->repositories, source->path))
        return inquiry_refuse(inquiry, &own_config_rule, NULL);
    if (role != ROLE_DOT_GIT || layout_is_nested(inquiry, to))
        return 0;
    AUTO_FREE char *hooks = view_join(source->path, "hooks");
    AUTO_FREE char *config = view_join(source->path, "config");
    return layout_has_hooks(&inquiry->view, hooks) ? refuse(inquiry, ROLE_HOOKS)
                                                   : check_hook_settings(inquiry, config);
}

/* Judges what `source` will be at `to`, as far as the tree as it is can tell. */
static int check_arrival(struct inquiry *inquiry, const struct entry *source, const char *to,
                         bool is_exchange)
{
    enum role role = layout_role(inquiry, to);
    mode_t type = source->status.st_mode & S_IFMT;
    if (type == S_IFDIR) {
        if (role != ROLE_NONE && role != ROLE_DOT_GIT && role != ROLE_HOOKS)
            return refuse(inquiry, role);
        if (role == ROLE_HOOKS && vet_hooks_folder(inquiry, source->path, true) < 0)
            return -EACCES;
        return links_check_arrival(inquiry, source, to);
    }
    if (type != S_IFREG) {
        AUTO_FREE char *text = NULL;
        (void)view_read_link(&inquiry->view, source->path, &text);
        /* Where a renamed symlink sends the leads is judged with the outcome. */
        int error = check_indirect(inquiry, to, role, text, false);
        return error == 0 && type == S_IFLNK && role == ROLE_NONE
                   ? links_check_one(inquiry, to, text)
                   : error;
    }
    if (role == ROLE_NONE || role == ROLE_SAMPLE)
        return 0;
    if (!has_judged_contents(role) || is_exchange)
        return refuse(inquiry, role);
    size_t limit = layout_size_limit(role);
    buffer_truncate(&inquiry->contents, 0);
    int error = view_read_up_to(&inquiry->view, source->path, &inquiry->contents, limit);
    if (error < 0)
        return vet_refuse_unread(inquiry, role, error, "it is unreadable");
    inquiry->must_act = true;
    return check_contents(inquiry, role, to);
}

/* Judges one direction of a rename in the view that shows it made. */
static int check_outcome(struct inquiry *inquiry, const struct entry *source, const char *to)
{
    if (!S_ISDIR(source->status.st_mode))
        return 0;
    int error = move_gather(inquiry, source);
    if (error < 0 || guard_in_tmpdir(inquiry->guard, to))
        return error;
    if (guard_is_named(to, ".git")) {
        AUTO_FREE char *worktree = view_parent(to);
        map_insert(&inquiry->moved_roots, worktree, strlen(worktree), 0);
        return vet_git_dir(inquiry, to);
    }
    if (layout_standing(inquiry, to) == STANDING_RESERVED)
        return vet_git_dir(inquiry, to);
    return 0;
}

static int check_rename(struct inquiry *inquiry, const struct change *change)
{
    struct guard *guard = inquiry->guard;
    const struct entry *ends[] = {change->entry, change->to};
    bool is_exchange = change->flags & RENAME_EXCHANGE;
    size_t directions = is_exchange ? 2 : 1;
    bool reroutes = false;
    /* A regular file that is replaced is judged by its contents. */
    int error = change->to->exists && S_ISLNK(change->to->status.st_mode)
                    ? check_hook_settings(inquiry, change->to->path)
                    : 0;
    for (size_t i = 0; i < directions && error == 0; i++) {
        const struct entry *source = ends[i];
        const char *to = ends[1 - i]->path;
        if (!guard_in_tmpdir(guard, source->path))
            error = check_departure(inquiry, source, to);
        if (error == 0 && !guard_in_tmpdir(guard, to))
            error = check_arrival(inquiry, source, to, is_exchange);
        if (!S_ISREG(source->status.st_mode) || S_ISLNK(ends[1 - i]->status.st_mode))
            reroutes |= leads_at(inquiry, source->path) || leads_at(inquiry, to);
        else if (error == 0 && leads_at(inquiry, to) & LEAD_GIT_DIR)
            error = refuse(inquiry, ROLE_DOT_GIT);
    }

    struct view present = inquiry->view;
    inquiry->view.from = change->entry->path;
    inquiry->view.to = change->to->path;
    inquiry->view.is_exchange = is_exchange;
    for (size_t i = 0; i < directions && error == 0; i++)
        error = check_outcome(inquiry, ends[i], ends[1 - i]->path);
    if (error == 0 && (reroutes || inquiry->moved_roots.count))
        error = move_check(inquiry);
    inquiry->view = present;
    return error;
}

static bool is_guarded(const struct inquiry *inquiry, const struct entry *entry)
{
    return entry->path[0] == '/' && !entry->is_unlinked &&
           !guard_in_tmpdir(inquiry->guard, entry->path);
}

static enum role role_of(const struct inquiry *inquiry, const struct entry *entry)
{
    return is_guarded(inquiry, entry) ? layout_role(inquiry, entry->path) : ROLE_NONE;
}

static int check_place(struct inquiry *inquiry, const struct change *change,
                       const struct entry *entry)
{
    if (!is_guarded(inquiry, entry))
        return 0;
    bool may_repair = change->op == OP_DELETE ||
                      (change->op == OP_ATTRIB &&
                       (S_ISDIR(entry->status.st_mode) || role_of(inquiry, entry) >= ROLE_DOT_GIT));
    int error = look_around(inquiry, entry->path, may_repair);
    return error < 0 || entry->exists ? error : check_completion(inquiry, entry->path);
}

static int check_link(struct inquiry *inquiry, const struct entry *source, const struct entry *to)
{
    enum role role = role_of(inquiry, source);
    if (role != ROLE_NONE && role != ROLE_SAMPLE)
        return refuse(inquiry, role);
    int error = check_alias(inquiry, source);
    if (error < 0)
        return error;
    return check_indirect(inquiry, to->path, role_of(inquiry, to), NULL,
                          S_ISLNK(source->status.st_mode));
}

static int check_two_names(struct inquiry *inquiry, const struct change *change)
{
    int error = check_place(inquiry, change, change->to);
    if (error < 0)
        return error;
    if (change->op == OP_LINK)
        return check_link(inquiry, change->entry, change->to);
    bool is_private = !is_guarded(inquiry, change->entry) && !is_guarded(inquiry, change->to);
    return is_private ? 0 : check_rename(inquiry, change);
}

static int check_roles(struct inquiry *inquiry, const struct change *change)
{
    const struct entry *entry = change->entry;
    int error = check_place(inquiry, change, entry);
    if (error < 0)
        return error;
    if (change->to)
        return check_two_names(inquiry, change);

    enum role role = role_of(inquiry, entry);
    switch (change->op) {
    case OP_WRITE:
        return check_write(inquiry, change, role);
    case OP_ATTRIB:
        return check_attrib(inquiry, change, role);
    case OP_MKDIR:
        return check_mkdir(inquiry, entry->path, role);
    case OP_DELETE:
        return check_removal(inquiry, entry, role);
    default:
        return check_indirect(inquiry, entry->path, role, change->link_text,
                              change->op == OP_SYMLINK);
    }
}

static int check_change(struct inquiry *inquiry, const struct change *change)
{
    int error = check_roles(inquiry, change);
    return error < 0 ? error : managers_check(inquiry, change);
}

/* Drops the stale leads that could be behind a refusal. Returns whether there may have been any. */
static bool refresh(const struct inquiry *inquiry, const struct entry *entry)
{
    return entry && entry->path[0] == '/' &&
           repositories_refresh_at(inquiry, entry->path, entry->exists ? &entry->status : NULL);
}

/* A run without a command, as in `stile explain`, only asks. No rename crosses a mount. */
static bool may_be_made(const struct inquiry *inquiry, const struct change *change)
{
    return inquiry->guard->run->options->argv[0] &&
           (change->op != OP_RENAME || inquiry->must_act ||
            fd_same_mount(change->entry->parent, change->to->parent));
}

/*
 * A lead may outlast what led to it, so a refusal is checked against fresh ones. Control files are
 * replaced with copies only once all checks have passed, so that a refusal changes nothing.
 */
int git_guard_check(struct inquiry *inquiry, const struct change *change)
{
    int error = check_change(inquiry, change);
    if (error < 0 && refresh(inquiry, change->entry) + refresh(inquiry, change->to) > 0) {
        inquiry_restart(inquiry);
        error = check_change(inquiry, change);
    }
    if (error < 0 || !inquiry->needs_copies || !may_be_made(inquiry, change))
        return error;
    inquiry_restart(inquiry);
    inquiry->makes_copies = true;
    return check_change(inquiry, change);
}

int git_guard_check_contents(struct inquiry *inquiry, const char *path)
{
    int error = check_staged(inquiry, path);
    if (error < 0 && repositories_refresh_at(inquiry, path, NULL)) {
        inquiry_restart(inquiry);
        error = check_staged(inquiry, path);
    }
    if (error < 0 || !inquiry->needs_copies)
        return error;
    inquiry->makes_copies = true;
    return check_staged(inquiry, path);
}

void git_guard_note_name(const struct inquiry *inquiry, const char *path, bool is_new)
{
    if (inquiry->sets_inputs) {
        AUTO_MAP struct map readers = {0};
        leads_owners_below(&inquiry->guard->repositories.leads, path, &readers);
        repositories_learn_each(inquiry, &readers);
    }
    bool is_config = guard_is_named(path, "config") || guard_is_named(path, "config.worktree");
    if (!is_config && !guard_is_named(path, ".git") && !(is_new && layout_is_marker(path)))
        return;
    AUTO_FREE char *folder = view_parent(path);
    repositories_learn(inquiry, folder);
    if (is_config && guard_is_named(folder, ".git")) {
        AUTO_FREE char *worktree = view_parent(folder);
        repositories_learn(inquiry, worktree);
    }
}

static void note_removal(const struct inquiry *inquiry, const struct entry *entry)
{
    struct repositories *known = &inquiry->guard->repositories;
    if (S_ISDIR(entry->status.st_mode)) {
        repositories_unmark(known, &entry->status);
        repositories_note_loss(inquiry, entry->path);
    }
    if (guard_is_named(entry->path, ".git")) {
        AUTO_FREE char *worktree = view_parent(entry->path);
        repositories_note_loss(inquiry, worktree);
    }
    if (S_ISLNK(entry->status.st_mode) && leads_at(inquiry, entry->path))
        repositories_refresh_at(inquiry, entry->path, NULL);
}

void git_guard_finish(struct inquiry *inquiry, const struct change *change)
{
    const struct entry *made = change->to ? change->to : change->entry;
    if (change->op == OP_DELETE) {
        note_removal(inquiry, made);
        return;
    }
    if (change->op == OP_RENAME && made->exists && !(change->flags & RENAME_EXCHANGE))
        note_removal(inquiry, made);
    move_finish(inquiry, change);
    if (change->op == OP_MKDIR && is_guarded(inquiry, made))
        repositories_skip(&inquiry->guard->repositories, made->path);
    if (is_guarded(inquiry, made) && (!made->exists || change->op == OP_RENAME))
        git_guard_note_name(inquiry, made->path, !made->exists);
    if (change->op == OP_RENAME && change->flags & RENAME_EXCHANGE)
        git_guard_note_name(inquiry, change->entry->path, false);
}
