#include "supervisor/core/arguments.h"

#include "policy/base/buffer.h"

#include <fcntl.h>
#include <stdint.h>

enum {
    MAX_STAT_SIZE = 4096,
    NAME_FIELD = 2,
    ARGUMENTS_FIELD = 48, /* their start; the next one is their end */
};

int arguments_find(struct arguments *arguments)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FD int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? last_error() : buffer_read_fd(&text, fd, MAX_STAT_SIZE);
    if (error < 0)
        return error;
    char *at = strrchr(buffer_text(&text), ')');
    for (int field = NAME_FIELD; at && field < ARGUMENTS_FIELD; field++)
        at = strchr(at + 1, ' ');
    uintptr_t start = at ? strtoull(at, &at, 10) : 0;
    uintptr_t end = at ? strtoull(at, NULL, 10) : 0;
    if (!start || end <= start)
        return -EIO;
    char *program;
    memcpy(&program, &start, sizeof(program));
    size_t skipped = strnlen(program, end - start - 1) + 1;
    *arguments = (struct arguments){program + skipped, end - start - skipped};
    return 0;
}
