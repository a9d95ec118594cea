#include "policy/base/path.h"

#include "policy/base/text.h"

bool path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    if (length == 1)
        return path[0] == '/';
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void path_push(struct buffer *path, const char *name, size_t length)
{
    if (path->length != 1)
        buffer_add_char(path, '/');
    buffer_append(path, name, length);
}

void path_pop(struct buffer *path)
{
    const char *text = buffer_text(path);
    size_t length = (size_t)(path_last_name(text) - text);
    buffer_truncate(path, length > 1 ? length - 1 : length);
}

char *path_absolute(const char *folder, const char *path)
{
    return path[0] == '/' ? copy_string(path) : text_format("%s/%s", folder, path);
}
