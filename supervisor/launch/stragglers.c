#include "supervisor/launch/stragglers.h"

#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "supervisor/core/tree.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    MAX_NAMES_SHOWN = 8,
};

bool stragglers_remain(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void count_name(const char *name, void *names)
{
    ++*(size_t *)map_insert(names, name, strlen(name), sizeof(size_t));
}

void stragglers_signal(struct stragglers *stragglers, const struct session *session, int signal)
{
    tree_signal(session, signal, count_name,
                signal == SIGKILL ? &stragglers->killed : &stragglers->terminated);
}

struct name_list {
    struct buffer *line;
    size_t shown;
    size_t left_out;
};

static void add_name(const void *name, size_t length, void *value, void *context)
{
    (void)length;
    struct name_list *list = context;
    size_t count = *(size_t *)value;
    if (list->shown == MAX_NAMES_SHOWN) {
        list->left_out += count;
        return;
    }
    buffer_add(list->line, list->shown++ ? ", " : " ");
    quote_shell_word(list->line, name);
    if (count > 1)
        buffer_format(list->line, " (%zu)", count);
}

static void add_names(struct buffer *line, const char *how, const struct map *names)
{
    if (!names->count)
        return;
    buffer_format(line, "%s %s to", line->length ? "; then" : ":", how);
    struct name_list list = {line};
    map_each(names, add_name, &list);
    if (list.left_out)
        buffer_format(line, " and %zu more", list.left_out);
}

void stragglers_report(struct stragglers *stragglers, const struct session *session)
{
    AUTO_BUFFER struct buffer line = {0};
    add_names(&line, "SIGTERM", &stragglers->terminated);
    add_names(&line, "SIGKILL", &stragglers->killed);
    if (line.length && !session->options->quiet)
        complain("ended what the command left running%s", line.data);
    map_clear(&stragglers->terminated);
    map_clear(&stragglers->killed);
}
