#include "supervisor/guard/names.h"

#include "policy/verdict/names.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/creators.h"
#include "supervisor/guard/name_aliases.h"

#include <fcntl.h>
#include <stdio.h>

struct live_names {
    struct guard_context *ctx;
    struct made_folder *made; /* the folder that was last found to be new */
};

static bool holds(struct name_check *check, const char *folder, enum name_fact fact)
{
    struct live_names *live = check->context;
    struct guard_context *ctx = live->ctx;
    struct stat status;
    if (ctx->only_reads) /* names_check discards a verdict that needed any of these */
        return false;
    switch (fact) {
    case NAME_IN_TMPDIR:
        return guard_in_tmpdir(ctx->guard, folder);
    case NAME_CALLER_IS_GIT:
        return creators_caller_is_git(ctx->guard, ctx->call);
    case NAME_FOLDER_IS_NEW:
        return tree_view_stat(&ctx->view, folder, &status) >= 0 &&
               (live->made = creators_find(ctx, folder, &status));
    case NAME_CALLER_MADE_FOLDER:
        return creators_made_by_caller(ctx->call, live->made);
    case NAME_FOLDER_IS_TAMPERED:
        return live->made->is_tampered;
    }
    abort();
}

static int visit(const struct scan_item *item, void *check)
{
    return verdict_moved_name(check, item->relative, DTTOIF(item->type));
}

static int walk(struct name_check *check)
{
    const struct entry *folder = check->moved->handle;
    return scan_tree(folder->parent, folder->name, visit, check);
}

static char *path_alias(struct name_check *check, const char *path, bool or_through)
{
    return name_aliases_by_path(((struct live_names *)check->context)->ctx->guard, path,
                                or_through);
}

static const char *file_alias(struct name_check *check, const struct file_facts *file)
{
    const struct entry *entry = file->handle;
    return name_aliases_by_file(((struct live_names *)check->context)->ctx->guard, &entry->status);
}

static void note_tampered(struct name_check *check)
{
    ((struct live_names *)check->context)->made->is_tampered = true;
}

int names_check(struct guard_context *ctx, const struct change *change)
{
    static const struct name_lookups lookups = {holds, walk, path_alias, file_alias, note_tampered};
    if (change->admission)
        return 0;
    struct live_names live = {ctx};
    AUTO_NAME_CHECK struct name_check check = {judge_describe(guard_policy(ctx->guard), change),
                                               &lookups, &live};
    int error = STATS_POLICY(verdict_names(&check));
    if (ctx->only_reads && check.met_name)
        return -EAGAIN;
    ctx->flagged |= check.is_flagged;
    if (error == 0)
        return 0;
    guard_refuse(ctx, check.rule, NULL);
    buffer_truncate(&ctx->subject, 0);
    buffer_add(&ctx->subject, check.name ?: "");
    if (check.in_old_folder && creators_have_forgotten(&ctx->guard->creators))
        buffer_format(&ctx->detail,
                      "the run has made more than %d folders, the limit, so the earliest ones "
                      "count as older than the run",
                      CREATORS_MAX_FOLDERS);
    else if (check.alias)
        buffer_format(&ctx->detail, "it is reached as %s", check.alias);
    return error;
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
        creators_note(ctx, ctx->view.near_path, &status);
}

void names_finish(struct guard_context *ctx, const struct change *change)
{
    struct creators *creators = &ctx->guard->creators;
    const struct entry *entry = change->to ? change->to : change->entry;
    struct stat status;
    if (change->op == OP_MKDIR &&
        fstatat(entry->parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        creators_note(ctx, entry->path, &status);
    bool removes =
        change->op == OP_DELETE || (change->op == OP_RENAME && !(change->flags & RENAME_EXCHANGE));
    bool stays = change->to && identity_is(identity_of(&change->entry->status), &entry->status);
    if (removes && !stays && entry->exists && S_ISDIR(entry->status.st_mode))
        creators_forget(creators, &entry->status);
}
