#include "supervisor/core/deferred_close.h"

enum {
    MAX_DEFERRED = 8,
};

static _Thread_local int fds[MAX_DEFERRED]; /* in rising order */
static _Thread_local size_t count;

void close_later(int *fd)
{
    if (*fd < 0)
        return;
    if (count == MAX_DEFERRED)
        close_deferred();
    size_t at = count++;
    for (; at > 0 && fds[at - 1] > *fd; at--)
        fds[at] = fds[at - 1];
    fds[at] = take_fd(fd);
}

void close_deferred(void)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && fds[last + 1] == fds[last] + 1)
            last++;
        close_range((unsigned)fds[first], (unsigned)fds[last], 0);
    }
    count = 0;
}
