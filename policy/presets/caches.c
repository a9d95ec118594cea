#include "policy/presets/caches.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

/* The project's path follows, and ends with the file. */
#define RECORD_START "stile cache 1\n"

enum {
    MAX_LABEL = 40, /* of the project's name, in the name of its cache */
};

char *caches_name(const char *project)
{
    AUTO_BUFFER struct buffer name = {0};
    for (const char *at = path_last_name(project); *at && name.length < MAX_LABEL; at++)
        buffer_add_char(&name, isalnum((unsigned char)*at) ? *at : (char)'_');
    buffer_format(&name, "-%016" PRIx64, text_hash(project));
    return buffer_take(&name);
}

int caches_make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    struct stat status;
    if ((mkdir(path, S_IRWXU) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return last_error();
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

void caches_note_use(const char *caches, const char *project)
{
    AUTO_FREE char *name = caches_name(project);
    AUTO_FREE char *path = text_format("%s/" CACHES_PROJECTS, caches);
    (void)mkdir(path, S_IRWXU);
    AUTO_FD int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (utimensat(folder, name, NULL, AT_SYMLINK_NOFOLLOW) == 0)
        return;
    AUTO_FD int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_BUFFER struct buffer record = {0};
    buffer_format(&record, RECORD_START "%s", project);
    if (fd >= 0 && buffer_write_fd(&record, fd) < 0)
        (void)unlinkat(folder, name, 0);
}

char *caches_find_project(const char *caches, const char *name, time_t *used)
{
    AUTO_FREE char *path = text_format("%s/" CACHES_PROJECTS "/%s", caches, name);
    AUTO_BUFFER struct buffer record = {0};
    struct stat status;
    if (stat(path, &status) < 0 ||
        buffer_read_file(&record, AT_FDCWD, path, sizeof(RECORD_START) + PATH_MAX) < 0 ||
        !text_starts_with(buffer_text(&record), RECORD_START "/"))
        return NULL;
    const char *project = record.data + strlen(RECORD_START);
    AUTO_FREE char *expected = caches_name(project);
    if (strcmp(expected, name) != 0)
        return NULL;
    *used = status.st_mtime;
    return copy_string(project);
}
