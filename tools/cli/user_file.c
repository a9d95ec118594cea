#include "tools/cli/user_file.h"

#include "policy/base/text.h"
#include "policy/policy.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

int user_file_open_parent(const char *path)
{
    AUTO_FREE char *folder = copy_string(path);
    char *end = strrchr(folder, '/');
    if (!end)
        return errno_of(open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    end[1] = '\0';
    for (char *at = folder; (at = strchr(at + 1, '/'));) {
        *at = '\0';
        (void)mkdir(folder, S_IRWXU);
        *at = '/';
    }
    return errno_of(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int replace_file(const char *path, const struct buffer *contents, const struct stat *old)
{
    AUTO_FREE char *temporary = text_format("%s.XXXXXX", path);
    AUTO_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return last_error();
    int error = buffer_write_fd(contents, fd);
    if (error == 0 && old && geteuid() == 0)
        error = errno_of(fchown(fd, old->st_uid, old->st_gid));
    if (error == 0 && old)
        error = errno_of(fchmod(fd, old->st_mode & ACCESSPERMS));
    if (error == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
        error = last_error();
    if (error < 0)
        unlink(temporary);
    return error;
}

int user_file_edit(const char *path, user_file_editor *edit, void *context)
{
    AUTO_FREE char *resolved = realpath(path, NULL);
    path = resolved ?: path;
    AUTO_FD int folder = user_file_open_parent(path);
    if (folder < 0)
        return folder;
    (void)flock(folder, LOCK_EX); /* some network file systems have no locks on folders */

    struct stat status;
    bool exists = lstat(path, &status) == 0;
    AUTO_BUFFER struct buffer before = {0};
    int error = exists ? buffer_read_file(&before, AT_FDCWD, path, POLICY_MAX_SETTINGS_SIZE) : 0;
    if (error < 0)
        return error;
    AUTO_BUFFER struct buffer after = {0};
    buffer_append(&after, buffer_text(&before), before.length);
    if ((error = edit(&after, context)) < 0)
        return error;
    if (after.length == before.length && !memcmp(after.data, buffer_text(&before), after.length))
        return 0;
    if (exists && access(path, W_OK) < 0)
        return last_error();
    return replace_file(path, &after, exists ? &status : NULL);
}
