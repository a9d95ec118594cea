#include "supervisor/launch/stragglers.h"

#include "policy/base/complain.h"
#include "policy/base/quote.h"

#include <sys/wait.h>

enum {
    MAX_NAMES_SHOWN = 8,
};

bool stragglers_remain(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void add_names(struct buffer *line, const char *signal, const struct map *names)
{
    size_t shown = 0;
    size_t left_out = 0;
    if (names->count)
        buffer_format(line, "%s %s to", line->length ? "; then" : ":", signal);
    MAP_FOREACH(name, names) {
        size_t count = *(size_t *)name.value;
        if (shown == MAX_NAMES_SHOWN) {
            left_out += count;
            continue;
        }
        buffer_add(line, shown++ ? ", " : " ");
        quote_shell_word(line, name.key);
        if (count > 1)
            buffer_format(line, " (%zu)", count);
    }
    if (left_out)
        buffer_format(line, " and %zu more", left_out);
}

void stragglers_report(const struct map *terminated, const struct map *killed)
{
    AUTO_BUFFER struct buffer line = {0};
    add_names(&line, "SIGTERM", terminated);
    add_names(&line, "SIGKILL", killed);
    if (line.length)
        complain("ended what the command left running%s", line.data);
}
