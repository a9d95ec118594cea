#include "supervisor/guard/names.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/identity.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/aliases.h"
#include "supervisor/guard/creators.h"

#include <fcntl.h>
#include <stdio.h>

enum operation {
    OPERATION_WRITE, /* makes or changes a file */
    OPERATION_TOUCH, /* makes a folder, or changes attributes */
    OPERATION_REMOVE,
};

/* Whether a folder is one whose files will be acted on for certain. */
static bool is_protected_root(const struct policy *policy, const char *folder)
{
    const char *home = policy_home(policy);
    return path_is_within(policy_cwd(policy), folder) || (home && strcmp(home, folder) == 0);
}

static int refuse(struct guard_context *ctx, const char *path, const struct protected_match *match)
{
    buffer_truncate(&ctx->subject, 0);
    buffer_append(&ctx->subject, path + match->start, match->end - match->start);
    return guard_refuse(ctx, BUILTIN(PROTECTED_NAME), NULL);
}

static char *holder_of(const char *path, const struct protected_match *match)
{
    return must(strndup(path, match->start > 1 ? match->start - 1 : 1));
}

/* The folder that holds the name may be one that the run made, and that has been forgotten. */
static int refuse_in_old_folder(struct guard_context *ctx, const char *path,
                                const struct protected_match *match)
{
    int error = refuse(ctx, path, match);
    AUTO_FREE char *holder = holder_of(path, match);
    if (creators_have_forgotten(&ctx->guard->creators) &&
        !is_protected_root(ctx->guard->policy, holder))
        buffer_format(&ctx->detail,
                      "the run has made more than %d folders, the limit, so the earliest ones "
                      "count as older than the run",
                      CREATORS_MAX_FOLDERS);
    return error;
}

static struct made_folder *find_made(const struct guard_context *ctx, const char *folder)
{
    struct stat status;
    if (tree_view_stat(&ctx->view, folder, &status) < 0)
        return NULL;
    return creators_find(&ctx->guard->creators, &status);
}

/* Whether a new folder at this place may have the name at all. */
static bool has_exception(const struct policy *policy, const char *holder,
                          const struct protected_match *match)
{
    const char *home = policy_home(policy);
    if (policy_switches(policy)->strict || (home && strcmp(home, holder) == 0))
        return false;
    return !is_protected_root(policy, holder) ||
           (match->name->kind != PROTECTED_AGENT && strcmp(holder, policy_cwd(policy)) == 0);
}

/* Whether a folder such as .codex is really the one in home, which a link or variable has moved. */
static bool is_homes_own(const struct guard *guard, const char *path,
                         const struct protected_match *match)
{
    const char *home = policy_home(guard->policy);
    if (!match->name->not_in_home || !home)
        return false;
    AUTO_FREE char *folder = must(strndup(path, match->end));
    AUTO_FREE char *alias = aliases_by_path(guard, folder, false);
    AUTO_FREE char *own = tree_view_join(home, match->name->pattern);
    return alias && strcmp(alias, own) == 0;
}

static int check_match(struct guard_context *ctx, const char *path,
                       const struct protected_match *match, enum operation operation)
{
    struct guard *guard = ctx->guard;
    AUTO_FREE char *holder = holder_of(path, match);
    if ((operation == OPERATION_REMOVE && !is_protected_root(guard->policy, holder)) ||
        protected_is_lifted(guard->policy, path, match) || is_homes_own(guard, path, match))
        return 0;
    if (match->name->kind == PROTECTED_GITMODULES && creators_caller_is_git(guard, ctx->call))
        return 0;
    bool is_private = guard_in_tmpdir(guard, holder);
    struct made_folder *made = find_made(ctx, holder);
    if (made && has_exception(guard->policy, holder, match) &&
        (operation == OPERATION_REMOVE || creators_made_by_caller(ctx->call, made))) {
        ctx->flagged |= operation == OPERATION_WRITE && !is_private;
        return 0;
    }
    if (!is_private)
        return made ? refuse(ctx, path, match) : refuse_in_old_folder(ctx, path, match);
    if (made)
        made->is_tampered = true;
    return 0;
}

/* A symlink that takes the place of `.claude` stands for every name below that. */
static int check_path(struct guard_context *ctx, const char *path, enum operation operation,
                      bool is_symlink)
{
    const char *home = policy_home(ctx->guard->policy);
    for (struct protected_match match = {0}; protected_next(path, home, &match);) {
        bool redirects = is_symlink || (match.name->has_pointer && operation == OPERATION_WRITE);
        int error = match.is_partial && !redirects ? 0 : check_match(ctx, path, &match, operation);
        if (error < 0)
            return error;
    }
    return 0;
}

static int check_alias(struct guard_context *ctx, const char *alias, enum operation operation,
                       bool is_symlink)
{
    int error = alias ? check_path(ctx, alias, operation, is_symlink) : 0;
    if (error < 0 && !ctx->detail.length)
        buffer_format(&ctx->detail, "it is reached as %s", alias);
    return error;
}

/* Judges a path under its own name, and under the protected one that leads to it, if any. */
static int check_names(struct guard_context *ctx, const char *path, enum operation operation,
                       bool is_symlink)
{
    /* A symlink in the place of the working directory would bring the names in its target. */
    if (is_symlink && operation == OPERATION_WRITE && is_protected_root(ctx->guard->policy, path))
        return guard_refuse(ctx, BUILTIN(PROTECTED_ROOT), NULL);
    int error = check_path(ctx, path, operation, is_symlink);
    if (error < 0)
        return error;
    AUTO_FREE char *alias = aliases_by_path(ctx->guard, path, is_symlink);
    return check_alias(ctx, alias, operation, is_symlink);
}

static int check_entry(struct guard_context *ctx, const struct entry *entry,
                       enum operation operation, bool is_symlink)
{
    const char *alias = entry->exists && operation != OPERATION_REMOVE
                            ? aliases_by_file(ctx->guard, &entry->status)
                            : NULL;
    int error = check_alias(ctx, alias, operation, false);
    if (error < 0 || entry->is_unlinked || entry->path[0] != '/')
        return error;
    return check_names(ctx, entry->path, operation, is_symlink);
}

struct carried {
    struct guard_context *ctx;
    const char *from, *to;
    bool leaves_tmpdir;
};

/* Judges a protected name that arrives together with the folder that holds it. */
static int check_carried_match(struct carried *carried, const char *path,
                               const struct protected_match *match)
{
    struct guard_context *ctx = carried->ctx;
    const struct policy *policy = ctx->guard->policy;
    AUTO_FREE char *holder = holder_of(path, match);
    bool reaches_protected_root = is_protected_root(policy, holder);
    if ((!carried->leaves_tmpdir && !reaches_protected_root) ||
        protected_is_lifted(policy, path, match))
        return 0;
    AUTO_FREE char *now = text_format("%s%s", carried->from, holder + strlen(carried->to));
    const struct made_folder *made = find_made(ctx, now);
    if (!made)
        return refuse_in_old_folder(ctx, path, match);
    if (made->is_tampered || reaches_protected_root ||
        (policy_switches(policy)->strict && match->name->kind != PROTECTED_GITMODULES))
        return refuse(ctx, path, match);
    ctx->flagged = true;
    return 0;
}

static int check_carried(const struct scan_item *item, void *context)
{
    struct carried *carried = context;
    struct guard_context *ctx = carried->ctx;
    const char *home = policy_home(ctx->guard->policy);
    bool is_symlink = item->type == DT_LNK;
    AUTO_FREE char *from = text_format("%s%s", carried->from, item->relative);
    AUTO_FREE char *path = text_format("%s%s", carried->to, item->relative);
    int error = check_names(ctx, from, OPERATION_REMOVE, is_symlink);
    for (struct protected_match match = {0}; error == 0 && protected_next(path, home, &match);) {
        if (match.is_partial && !is_symlink && !(match.name->has_pointer && item->type != DT_DIR))
            continue;
        error = match.start > strlen(carried->to) ? check_carried_match(carried, path, &match)
                                                  : check_match(ctx, path, &match, OPERATION_WRITE);
    }
    AUTO_FREE char *alias = aliases_by_path(ctx->guard, path, is_symlink);
    return error ?: check_alias(ctx, alias, OPERATION_WRITE, is_symlink);
}

/* Whether the names below a folder mean something else there than in any other place. */
static bool gives_meaning(const struct guard *guard, const char *folder)
{
    const char *home = policy_home(guard->policy);
    for (struct protected_match match = {0}; protected_next(folder, home, &match);)
        if (match.is_partial)
            return true;
    AUTO_FREE char *alias = aliases_by_path(guard, folder, true);
    return alias || is_protected_root(guard->policy, folder) ||
           (home && path_is_within(home, folder));
}

static int check_move(struct guard_context *ctx, const struct entry *source, const struct entry *to)
{
    struct guard *guard = ctx->guard;
    bool is_symlink = S_ISLNK(source->status.st_mode);
    int error = check_names(ctx, source->path, OPERATION_REMOVE, is_symlink);
    if (error == 0)
        error = check_names(ctx, to->path, OPERATION_WRITE,
                            is_symlink || (to->exists && S_ISLNK(to->status.st_mode)));
    if (error < 0 || !S_ISDIR(source->status.st_mode))
        return error;

    struct carried carried = {ctx, source->path, to->path};
    carried.leaves_tmpdir =
        guard_in_tmpdir(guard, source->path) && !guard_in_tmpdir(guard, to->path);
    if (!carried.leaves_tmpdir && !gives_meaning(guard, source->path) &&
        !gives_meaning(guard, to->path))
        return 0;
    error = scan_tree(source->parent, source->name, check_carried, &carried);
    return error < 0 && !ctx->rule ? guard_refuse(ctx, BUILTIN(NAMES_UNSEARCHABLE), NULL) : error;
}

int names_check(struct guard_context *ctx, const struct change *change)
{
    const struct entry *entry = change->entry;
    bool is_symlink = entry->exists && S_ISLNK(entry->status.st_mode);
    int error;
    switch (change->op) {
    case OP_RENAME:
        error = check_move(ctx, entry, change->to);
        return error == 0 && change->flags & RENAME_EXCHANGE ? check_move(ctx, change->to, entry)
                                                             : error;
    case OP_LINK:
        error = check_entry(ctx, entry, OPERATION_TOUCH, false);
        return error < 0 ? error : check_entry(ctx, change->to, OPERATION_WRITE, is_symlink);
    case OP_DELETE:
        return check_entry(ctx, entry, OPERATION_REMOVE, is_symlink);
    case OP_MKDIR:
    case OP_ATTRIB:
        return check_entry(ctx, entry, OPERATION_TOUCH, false);
    default:
        return check_entry(ctx, entry, OPERATION_WRITE, change->op == OP_SYMLINK);
    }
}

static bool is_empty(int folder)
{
    AUTO_FD int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    AUTO_DIR DIR *listing = must(fdopendir(take_fd(&fd)));
    for (const struct dirent *item; (item = readdir(listing));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            return false;
    return true;
}

void names_prepare(struct guard_context *ctx, const struct change *change)
{
    const struct entry *entry = change->entry;
    struct stat status;
    /* An empty folder that git turns into a repository counts as made by git. */
    if ((change->op == OP_MKDIR || change->op == OP_WRITE) && !entry->exists &&
        strcmp(entry->name, ".git") == 0 && is_empty(entry->parent) &&
        creators_caller_is_git(ctx->guard, ctx->call) && fstat(entry->parent, &status) == 0)
        creators_note(&ctx->guard->creators, ctx->call, &status);
}

void names_finish(struct guard_context *ctx, const struct change *change)
{
    struct creators *creators = &ctx->guard->creators;
    const struct entry *entry = change->to ? change->to : change->entry;
    struct stat status;
    if (change->op == OP_MKDIR &&
        fstatat(entry->parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        creators_note(creators, ctx->call, &status);
    bool removes =
        change->op == OP_DELETE || (change->op == OP_RENAME && !(change->flags & RENAME_EXCHANGE));
    bool stays = change->to && identity_is(identity_of(&change->entry->status), &entry->status);
    if (removes && !stays && entry->exists && S_ISDIR(entry->status.st_mode))
        creators_forget(creators, &entry->status);
}
