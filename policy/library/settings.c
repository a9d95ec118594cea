/* The library's entry points for settings, which take stile's format or Claude Code's. */
#include "policy/claude/internal.h"

#include <fcntl.h>
#include <sys/stat.h>

static int refuse_size(struct policy_builder *builder, const char *name)
{
    return builder_fail(builder, "%s: the settings are larger than %d MiB; is this the right file?",
                        name, POLICY_MAX_SETTINGS_SIZE >> 20);
}

int policy_add_settings(struct policy_builder *builder, const char *name, const char *json,
                        size_t length)
{
    if (length > POLICY_MAX_SETTINGS_SIZE)
        return refuse_size(builder, name);
    AUTO_ARENA struct arena arena = {0};
    /* Managed settings restrict a file in either format. */
    struct reading reading = {builder, name, .admits = claude_admits};
    const struct json *top = NULL;
    int error = reading_parse(&reading, &arena, json, length, &top);
    if (error < 0)
        return error;
    return claude_is_format(top) ? claude_read(&reading, top)
                                 : reading_section(&reading, SECTION_TOP, top);
}

int policy_add_settings_file(struct policy_builder *builder, const char *path)
{
    AUTO_FREE char *absolute = path_absolute(builder->cwd, path);
    AUTO_FD int fd = open(absolute, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    struct stat status = {0};
    int error = fd < 0 || fstat(fd, &status) < 0
                    ? last_error()
                    : buffer_read_fd(&text, fd, POLICY_MAX_SETTINGS_SIZE);
    if (error == -EFBIG)
        return refuse_size(builder, path);
    if (error < 0) {
        (void)builder_fail(builder, "%s: cannot read the settings: %s; check the path", path,
                           strerror(-error));
        return error;
    }
    error = policy_add_settings(builder, path, buffer_text(&text), text.length);
    if (error < 0 || !S_ISREG(status.st_mode))
        return error;
    return policy_add_literal(builder, RULE_DENY_WRITE, absolute, "settings in use");
}
