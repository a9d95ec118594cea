#include "supervisor/guard/move.h"

#include "policy/base/text.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/makers.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/trace.h"
#include "supervisor/guard/vet.h"

struct move {
    struct inquiry *inquiry;
    const char *source;
    struct leads after;
    int error;
};

static void note_root(struct inquiry *inquiry, const char *folder)
{
    AUTO_FREE char *after = view_after(&inquiry->view, folder);
    map_insert(&inquiry->moved_roots, after, strlen(after), 0);
}

static int find_root(const struct scan_item *item, void *context)
{
    struct move *move = context;
    struct inquiry present = {.guard = move->inquiry->guard};
    bool is_dot_git = guard_is_named(item->name, ".git");
    if (!is_dot_git && !guard_is_named(item->name, "head") &&
        !guard_is_named(item->name, "worktrees"))
        return 0;
    AUTO_FREE char *path = text_format("%s%s", move->source, item->relative);
    AUTO_FREE char *folder = view_parent(path);
    if (!is_dot_git && !layout_is_complete(&present.view, folder, NULL))
        return 0;
    if (move->inquiry->moved_roots.count > REPOSITORIES_MAX)
        return -E2BIG;
    repositories_learn(&present, folder);
    note_root(move->inquiry, folder);
    if (is_dot_git && item->type == DT_DIR)
        note_root(move->inquiry, path);
    return 0;
}

static void find_known_root(const void *folder, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct move *move = context;
    if (path_is_within(folder, move->source))
        note_root(move->inquiry, folder);
}

int move_gather(struct inquiry *inquiry, const struct entry *source)
{
    struct guard *guard = inquiry->guard;
    struct move move = {.inquiry = inquiry, .source = source->path};
    /* All that is in a folder of the run's making came there under guard, and is known. */
    if (makers_find(&guard->makers, &source->status) && !guard_in_tmpdir(guard, source->path)) {
        AUTO_MAP struct map owners = {0};
        leads_owners_below(&guard->repositories.leads, source->path, &owners);
        map_each(&owners, find_known_root, &move);
        return 0;
    }
    int error = scan_tree(source->parent, source->name, find_root, &move);
    if (error == -E2BIG)
        return inquiry_refuse(inquiry, &vet_too_many_rule, NULL);
    if (error == -ELOOP)
        return inquiry_refuse(inquiry, &inquiry_cap_rule, INQUIRY_TOO_DEEP);
    if (error < 0)
        return inquiry_refuse(inquiry, &vet_pointer_rule,
                              "the folder cannot be searched for repositories");
    return 0;
}

static int check_moved_root(struct inquiry *inquiry, const char *folder)
{
    AUTO_FREE char *now = view_before(&inquiry->view, folder);
    bool is_git_dir =
        guard_is_named(folder, ".git") || layout_is_complete(&inquiry->view, folder, NULL);
    int error = 0;
    if (is_git_dir && !vet_was_guarded(inquiry, folder)) {
        error = vet_git_dir(inquiry, folder);
    } else if (is_git_dir) {
        AUTO_FREE char *commondir = view_join(folder, "commondir");
        error = vet_control_file(inquiry, ROLE_COMMONDIR, commondir, false);
    }
    AUTO_FREE char *dot_git = view_join(folder, ".git");
    struct stat status;
    if (error == 0 && now && guard_in_tmpdir(inquiry->guard, now) &&
        view_stat(&inquiry->view, dot_git, &status) == 0 && !S_ISLNK(status.st_mode))
        return vet_control_file(inquiry, ROLE_DOT_GIT, dot_git, true);
    return error;
}

static void visit_moved_root(const void *folder, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct move *move = context;
    if (move->error < 0 || guard_in_tmpdir(move->inquiry->guard, folder))
        return;
    move->error = check_moved_root(move->inquiry, folder);
    trace_root(move->inquiry, folder, &move->after);
}

struct staying {
    struct inquiry *inquiry;
    const char *folder;
};

/*
 * A repository that stays may not be handed another's hook commands. They are under guard too, but
 * in a new worktree the run has been free to write them.
 */
static int check_own_commands(const char *path, unsigned mask, void *context)
{
    const struct staying *staying = context;
    struct inquiry *inquiry = staying->inquiry;
    struct stat status;
    if (!(mask & LEAD_MANAGED) || view_is_absent(view_stat(&inquiry->view, path, &status)))
        return 0;
    AUTO_FREE char *now = view_before(&inquiry->view, path);
    AUTO_MAP struct map owners = {0};
    leads_owners_above(&inquiry->guard->repositories.leads, now, LEAD_MANAGED, &owners);
    return map_find(&owners, staying->folder, strlen(staying->folder))
               ? 0
               : managers_refuse(inquiry, path);
}

static void visit_staying_root(const void *folder, size_t length, void *value, void *context)
{
    (void)value;
    struct move *move = context;
    const struct view *view = &move->inquiry->view;
    if (length == 0) {
        trace_global(move->inquiry, &move->after);
        return;
    }
    if (move->error < 0 || path_is_within(folder, view->from) || path_is_within(folder, view->to))
        return;
    AUTO_LEADS struct leads own = {0};
    trace_root(move->inquiry, folder, &own);
    move->error = leads_each(&own, check_own_commands, &(struct staying){move->inquiry, folder});
    leads_add_all(&move->after, &own);
}

/* Hooks may move only along with their repository; anything else would take them from it. */
static int check_hooks_stay(const char *path, unsigned mask, void *context)
{
    struct move *move = context;
    AUTO_FREE char *after = view_after(&move->inquiry->view, path);
    if (!after || strcmp(after, path) == 0)
        return 0;
    unsigned lost = mask & ~leads_exactly_at(&move->after, after);
    move->inquiry->frees_lead |= lost & (LEAD_CONFIG | LEAD_HOOKS | LEAD_MANAGED);
    struct view present = {0};
    struct stat status;
    if ((lost & LEAD_HOOKS && layout_has_hooks(&present, path)) ||
        (lost & LEAD_HOOK && view_stat(&present, path, &status) == 0))
        return inquiry_refuse(move->inquiry, &vet_hooks_rule, path);
    if (!(lost & (LEAD_SETS_HOOKS | LEAD_MANAGED)) || view_stat(&present, path, &status) < 0)
        return 0;
    return lost & LEAD_SETS_HOOKS ? inquiry_refuse(move->inquiry, &vet_hook_settings_rule, path)
                                  : managers_refuse(move->inquiry, path);
}

/* A rename can change only the repositories that lead to or through one of its two names. */
static void find_affected(const struct inquiry *inquiry, const char *from, const char *to,
                          struct map *roots)
{
    leads_owners_below(&inquiry->guard->repositories.leads, from, roots);
    leads_owners_below(&inquiry->guard->repositories.leads, to, roots);
}

int move_check(struct inquiry *inquiry)
{
    const struct leads *known = &inquiry->guard->repositories.leads;
    const struct view *view = &inquiry->view;
    struct move move = {.inquiry = inquiry};
    AUTO_MAP struct map affected = {0};
    find_affected(inquiry, view->from, view->to, &affected);
    inquiry->moves_leads = true;
    map_each(&inquiry->moved_roots, visit_moved_root, &move);
    map_each(&affected, visit_staying_root, &move);
    if (move.error == 0)
        move.error = vet_leads(inquiry, &move.after);
    if (move.error == 0)
        move.error = leads_each_below(known, view->from, check_hooks_stay, &move);
    if (move.error == 0 && view->is_exchange)
        move.error = leads_each_below(known, view->to, check_hooks_stay, &move);
    leads_clear(&move.after);
    return move.error;
}

void move_finish(struct inquiry *inquiry, const struct change *change)
{
    if (!inquiry->moves_leads)
        return;
    /* A stale lead at the new place would vouch for whatever has just arrived there. */
    find_affected(inquiry, change->entry->path, change->to->path, &inquiry->moved_roots);
    repositories_learn_each(inquiry, &inquiry->moved_roots);
}
