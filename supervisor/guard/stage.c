#include "supervisor/guard/stage.h"

#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/caller.h"
#include "supervisor/guard/git.h"
#include "supervisor/guard/publish.h"
#include "supervisor/guard/redirect.h"
#include "supervisor/guard/rewrite.h"
#include "supervisor/guard/validate.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

void stage_release(struct stage *stage)
{
    close(stage->file.memory);
    close(stage->folder);
    if (stage->is_duplicated)
        close(stage->reader);
    buffer_free(&stage->old);
    free(stage->file.path);
    free((char *)stage->file.opener.exe);
    *stage = (struct stage){0};
}

/* Whether the folder is still at the path that the rules allowed at the open. */
static bool is_in_place(const struct guard_context *ctx, int folder)
{
    AUTO_FREE char *path = NULL;
    bool is_unlinked;
    return fd_last_path(ctx->guard->session, folder, &path, &is_unlinked) == 0 &&
           strcmp(path, ctx->view.near_path) == 0;
}

int stage_check(struct guard_context *ctx, const struct change *change)
{
    const struct publication *file = change->publication;
    char link[FD_PATH_SIZE];
    enum role role = layout_role(ctx, file->path);
    int error = errno_of(fchmod(file->memory, S_IRUSR));
    if (error == 0)
        error = buffer_read_file(&ctx->contents, AT_FDCWD, fd_path(file->memory, link),
                                 layout_size_limit(role));
    if (error < 0)
        return validate_refuse_unread(ctx, role, error, "it is unreadable");
    if (!is_in_place(ctx, change->entry->parent))
        return guard_refuse(ctx, BUILTIN(GIT_STAGED_FILE),
                            "its folder was moved while it was open");
    if (((const struct stage *)file)->is_hook)
        return rewrite_admit_contents(ctx, change->entry);
    return git_guard_check_contents(ctx, file->path);
}

/* Writes the bytes that were judged, since the run can still change the file in memory. */
static int act(const struct change *change)
{
    const struct guard_context *ctx = change->guard_state;
    const struct entry *entry = change->entry;
    return publish_file(entry->parent, entry->name, &ctx->contents, change->context, 0);
}

int stage_publish(struct call *call, const struct stage *stage)
{
    struct entry entry = {.parent = stage->folder, .object = -1, .path = stage->file.path};
    (void)snprintf(entry.name, sizeof(entry.name), "%s", path_last_name(entry.path));
    entry.exists = fstatat(entry.parent, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) == 0;
    struct stat like;
    struct change change = {OP_WRITE, &entry, .publication = &stage->file, .act = act,
                            .context = &like};
    return errno_of(fstat(stage->file.memory, &like)) ?: change_apply(call, &change);
}

/* Publishes a file that was never closed, unless that would overwrite a later change. */
static int publish_unclosed(struct session *session, const struct stage *stage)
{
    /* The opener has gone, so this call only carries its name to the log. */
    struct caller opener = {
        .has_status = true, .has_exe = true, .status.pid = stage->file.opener.pid};
    (void)snprintf(opener.exe, sizeof(opener.exe), "%s", stage->file.opener.exe);
    struct call call = {.session = session, .caller = &opener};

    struct stat now = {0};
    (void)fstatat(stage->folder, path_last_name(stage->file.path), &now, AT_SYMLINK_NOFOLLOW);
    bool is_unchanged = identity_is(identity_of(&stage->replaced), &now) &&
                        now.st_mtim.tv_sec == stage->replaced.st_mtim.tv_sec &&
                        now.st_mtim.tv_nsec == stage->replaced.st_mtim.tv_nsec;
    int error = is_unchanged ? stage_publish(&call, stage) : -ESTALE;
    if (error < 0 && error != -EACCES)
        change_refuse_publication(session, &stage->file, BUILTIN(GIT_STAGED_FILE),
                                  is_unchanged ? strerrordesc_np(-error)
                                               : "it was replaced while it was open");
    return error;
}

void stage_publish_rest(struct session *session, const struct stage *stage)
{
    if (stage->is_duplicated)
        redirect_collect(stage->reader, stage->file.memory);
    if (!stage->is_void && lseek(stage->file.memory, 0, SEEK_END) != stage->published_size)
        (void)publish_unclosed(session, stage);
}

int stage_publish_early(struct session *session, struct stage *stage, const struct buffer *text)
{
    AUTO_FD int memory = memfd_create("staged", MFD_CLOEXEC);
    struct stat status;
    if (memory < 0 || fstat(stage->file.memory, &status) < 0 || fchmod(memory, status.st_mode) < 0)
        return last_error();
    struct stage so_far = *stage;
    so_far.file.memory = memory;
    int error = buffer_write_fd(text, memory) ?: publish_unclosed(session, &so_far);
    GUARD_LOCKED(session->guard);
    stage->is_void |= error < 0;
    stage->published_size = (off_t)text->length;
    (void)fstatat(stage->folder, path_last_name(stage->file.path), &stage->replaced,
                  AT_SYMLINK_NOFOLLOW);
    return error;
}

bool stage_is_abandoned(const struct stage *stage)
{
    if (stage->is_duplicated)
        return redirect_has_ended(stage->reader);
    return stage->file.path && kill(stage->file.opener.pid, 0) < 0 && errno == ESRCH;
}
