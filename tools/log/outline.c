#include "tools/log/outline.h"

enum {
    MAX_ALIKE = 8, /* siblings that run one program */
    MAX_DEPTH = 32,
};

struct siblings {
    uint32_t count;
    uint32_t host;
};

/* The tree keeps one copy of each program's name, so its address will do. */
static struct siblings *find_siblings(struct map *groups, const struct logged_command *command)
{
    uintptr_t key[] = {command->parent, (uintptr_t)command->program};
    return map_insert(groups, key, sizeof(key), sizeof(struct siblings));
}

static uint32_t choose_host(struct outline_entry *entries, struct map *groups,
                            const struct logged_command *command, uint32_t number)
{
    bool is_deep = command->depth > MAX_DEPTH;
    if (is_deep ? command->is_notable : command->leads_to_notable)
        return number;
    const struct outline_entry *above = &entries[command->parent];
    if (is_deep || above->is_crowd || above->host != command->parent)
        return above->host;
    struct siblings *siblings = find_siblings(groups, command);
    if (siblings->count <= MAX_ALIKE)
        return number;
    siblings->host = siblings->host ?: number;
    entries[siblings->host].is_crowd = true;
    return siblings->host;
}

struct outline_entry *outline_make(const struct process_tree *tree, bool shows_all)
{
    const struct logged_command *commands = tree->commands.items;
    struct outline_entry *entries = must(calloc(tree->commands.count + 1, sizeof(*entries)));
    AUTO_MAP struct map groups = {0};
    for (uint32_t i = 1; !shows_all && i < tree->commands.count; i++) {
        if (commands[i].is_shown && !commands[i].leads_to_notable && commands[i].depth <= MAX_DEPTH)
            find_siblings(&groups, &commands[i])->count++;
    }
    for (uint32_t i = 1; i < tree->commands.count; i++) {
        bool may_fold = !shows_all && commands[i].is_shown;
        uint32_t host = may_fold ? choose_host(entries, &groups, &commands[i], i) : i;
        entries[i].host = host;
        entries[host].folded += host != i;
    }
    return entries;
}
