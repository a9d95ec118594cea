/* The checks of vet.h on the places that a repository is about to lead to. */
#include "policy/base/text.h"
#include "policy/git/config.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/masked.h"
#include "supervisor/guard/managers.h"
#include "supervisor/guard/repositories.h"
#include "supervisor/guard/trace.h"
#include "supervisor/guard/vet.h"

static const struct rule input_rule = {
    .text = "git config",
    .source = "built-in",
    .advice = "a setting would have git read this file later, outside the sandbox, so it must be "
              "one that the run may read, and not in $TMPDIR; filesystem.allowGitConfig lifts this",
};

static bool is_unguarded(const struct guard *guard, const char *path)
{
    return guard_in_tmpdir(guard, path) || path_is_within(path, "/proc");
}

bool vet_may_be_worktree(const struct inquiry *inquiry, const char *folder)
{
    struct verdict verdict = policy_check_path(inquiry->guard->policy, ACCESS_WRITE, folder);
    if (!verdict.allow || is_unguarded(inquiry->guard, folder))
        return false;
    if (verdict.rule->kind == RULE_SCRATCH && strcmp(verdict.rule->path, folder) == 0)
        return false;
    AUTO_FREE char *inside = view_join(folder, "file");
    return layout_role(inquiry, inside) == ROLE_NONE &&
           layout_standing(inquiry, folder) == STANDING_NONE;
}

struct lead_check {
    struct inquiry *inquiry;
    unsigned kinds;
};

/* Whether git would find nothing in a file that the run could not read for itself. */
static bool may_be_input(const struct inquiry *inquiry, const char *path)
{
    const struct guard *guard = inquiry->guard;
    AUTO_FREE char *name = copy_string(path);
    struct entry entry = {.path = name};
    int error = view_stat(&inquiry->view, path, &entry.status);
    if (error < 0 && !view_is_absent(error)) /* it could be a symlink to anywhere */
        return false;
    entry.exists = error == 0;
    bool is_device = judge_is_device_path(guard->policy, path) && strcmp(path, "/dev/null") != 0;
    return !is_unguarded(guard, path) && !is_device &&
           policy_check_path(guard->policy, ACCESS_READ, path).allow &&
           !masked_find(guard->run->masked_files, &entry);
}

/* Judges a lead to a place that has not been under guard as that kind of thing. */
static int vet_fresh_lead(struct inquiry *inquiry, const char *path, unsigned fresh)
{
    if (fresh & LEAD_INPUTS && !may_be_input(inquiry, path))
        return inquiry_refuse(inquiry, &input_rule, path);
    if (!(fresh & ~(unsigned)(LEAD_INPUTS | LEAD_SETS_HOOKS | LEAD_PREK)))
        return 0;
    if (is_unguarded(inquiry->guard, path) || fresh & LEAD_UNKNOWN)
        return inquiry_refuse(inquiry, &vet_pointer_rule, path);
    if (fresh & LEAD_WORKTREE && !vet_may_be_worktree(inquiry, path))
        return inquiry_refuse(inquiry, &vet_config_rule, "core.worktree");
    struct stat status;
    int error = view_stat(&inquiry->view, path, &status);
    if (view_is_absent(error))
        return 0;
    if (fresh & LEAD_HOOK)
        return inquiry_refuse(inquiry, &vet_hooks_rule, path);
    if (fresh & LEAD_HOOKS && vet_hooks_folder(inquiry, path, true) < 0)
        return -EACCES;
    if (fresh & LEAD_MANAGED)
        return managers_refuse(inquiry, path);
    if (fresh & LEAD_GIT_DIR && (error < 0 || !S_ISDIR(status.st_mode)))
        return inquiry_refuse(inquiry, &vet_pointer_rule, path);
    /* A submodule or worktree is meant to have the hooks and settings that the user gave it. */
    if (fresh & LEAD_GIT_DIR &&
        !(layout_is_nested(inquiry, path) && vet_was_guarded(inquiry, path)))
        error = vet_git_dir(inquiry, path);
    if (error == 0 && fresh & LEAD_CONFIG &&
        !policy_switches(inquiry->guard->policy)->allow_git_config)
        return vet_control_file(inquiry, ROLE_CONFIG, path, true);
    if (error < 0 && !inquiry->rule)
        return inquiry_refuse(inquiry, &vet_pointer_rule, path);
    return error;
}

static int vet_lead(const char *path, unsigned mask, void *context)
{
    const struct lead_check *check = context;
    struct inquiry *inquiry = check->inquiry;
    AUTO_FREE char *now = view_before(&inquiry->view, path);
    unsigned known = leads_exactly_at(&inquiry->guard->repositories.leads, now ? now : path);
    if (now && strcmp(now, path) != 0)
        known &= ~(LEAD_WORKTREE | LEAD_UNKNOWN);
    unsigned fresh = mask & check->kinds & ~known;
    return fresh ? vet_fresh_lead(inquiry, path, fresh) : 0;
}

static int vet_kinds(struct inquiry *inquiry, const struct leads *leads, unsigned kinds)
{
    if (leads->is_full)
        return inquiry_refuse(inquiry, &inquiry_cap_rule, INQUIRY_TOO_MANY_LEADS);
    return leads_each(leads, vet_lead, &(struct lead_check){inquiry, kinds});
}

int vet_leads(struct inquiry *inquiry, const struct leads *leads)
{
    return vet_kinds(inquiry, leads, ~(unsigned)LEAD_WAY);
}

int vet_new_repository(struct inquiry *inquiry, const char *git_dir, const char *worktree)
{
    AUTO_LEADS struct leads leads = {0};
    trace_repository(inquiry, git_dir, worktree, &leads);
    return vet_kinds(inquiry, &leads, LEAD_HOOKS | LEAD_HOOK | LEAD_INPUTS);
}

int vet_pointer(struct inquiry *inquiry, const char *folder, const char *text)
{
    AUTO_LEADS struct leads leads = {0};
    AUTO_FREE char *target = trace_pointer(inquiry, folder, text, &leads);
    AUTO_FREE char *inside = view_join(target, "HEAD");
    repositories_search(&(struct inquiry){.guard = inquiry->guard}, inside);
    trace_repository(inquiry, target, folder, &leads);
    return vet_leads(inquiry, &leads);
}

static int find_input_setting(const char *key, const char *value, void *context)
{
    (void)value, (void)context;
    return git_input_key_index(key) >= 0 || strcmp(key, "core.worktree") == 0 ? -EEXIST : 0;
}

struct proposal {
    struct inquiry inquiry; /* its view shows the new config */
    struct leads leads;
};

static void trace_reader(const void *folder, size_t length, void *value, void *context)
{
    (void)value;
    struct proposal *proposal = context;
    if (length)
        trace_root(&proposal->inquiry, folder, &proposal->leads);
    else
        trace_global(&proposal->inquiry, &proposal->leads);
}

int vet_inputs(struct inquiry *inquiry, const char *path, const struct buffer *config)
{
    if (git_config_read(buffer_text(config), config->length, find_input_setting, NULL) != -EEXIST)
        return 0;
    inquiry->sets_inputs = true;
    struct proposal proposal = {{.guard = inquiry->guard, .view = inquiry->view}};
    proposal.inquiry.view.proposed_path = path;
    proposal.inquiry.view.proposed = config;
    AUTO_MAP struct map readers = {0};
    leads_owners_below(&inquiry->guard->repositories.leads, path, &readers);
    map_each(&readers, trace_reader, &proposal);
    /* The repository may be too new to be known. */
    AUTO_FREE char *git_dir = view_parent(path);
    AUTO_FREE char *worktree = guard_is_named(git_dir, ".git") ? view_parent(git_dir) : NULL;
    if (layout_standing(inquiry, git_dir) != STANDING_NONE)
        trace_repository(&proposal.inquiry, git_dir, worktree, &proposal.leads);
    int error = vet_kinds(inquiry, &proposal.leads, LEAD_INPUTS | LEAD_MANAGED);
    leads_clear(&proposal.leads);
    return error;
}
