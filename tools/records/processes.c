#include "tools/records/processes.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"

void processes_free(struct process_tree *tree)
{
    free(tree->commands.items);
    map_clear(&tree->running);
    map_clear(&tree->texts);
    arena_free(&tree->arena);
}

static const char *keep(struct process_tree *tree, const char *bytes, size_t length)
{
    const char **kept = map_insert(&tree->texts, bytes, length, sizeof(*kept));
    if (!*kept)
        *kept = arena_bytes(&tree->arena, bytes, length);
    return *kept;
}

static uint32_t *find_running(const struct process_tree *tree, int pid)
{
    return map_find(&tree->running, &pid, sizeof(pid));
}

static uint32_t add_command(struct process_tree *tree, const struct record *exec, uint32_t parent)
{
    if (!tree->commands.count)
        *ARRAY_ADD(tree->commands) = (struct logged_command){"", "", ""};
    AUTO_BUFFER struct buffer words = {0};
    for (size_t i = 0; i < exec->argv.count; i++)
        buffer_append(&words, exec->argv.items[i], strlen(exec->argv.items[i]) + 1);
    const char *program = exec->path ?: "";
    const char *cwd = exec->cwd ?: "";
    struct logged_command command = {
        .program = keep(tree, program, strlen(program)),
        .cwd = keep(tree, cwd, strlen(cwd)),
        .words = arena_bytes(&tree->arena, buffer_text(&words), words.length),
        .time = record_time(exec),
        .word_count = (uint32_t)exec->argv.count,
        .parent = parent,
        .depth = tree->commands.items[parent].depth + 1,
        .pid = exec->pid,
        .is_cut = exec->argv_cut};
    uint32_t number = (uint32_t)tree->commands.count;
    *ARRAY_ADD(tree->commands) = command;
    struct logged_command *above = &tree->commands.items[parent];
    if (above->last_child)
        tree->commands.items[above->last_child].next_sibling = number;
    else
        above->first_child = number;
    return above->last_child = number;
}

uint32_t processes_apply(struct process_tree *tree, const struct record *record)
{
    const uint32_t *known = record->pid ? find_running(tree, record->pid) : NULL;
    if (record->op != RECORD_EXEC && record->op != RECORD_FORK)
        return known ? *known : 0;
    if (!known || record->op == RECORD_FORK || record->new)
        known = record->ppid ? find_running(tree, record->ppid) : NULL;
    uint32_t number = known ? *known : 0;
    if (record->op == RECORD_EXEC)
        number = add_command(tree, record, number);
    *(uint32_t *)map_insert(&tree->running, &record->pid, sizeof(record->pid), sizeof(number)) =
        number;
    return number;
}

uint32_t processes_next(const struct process_tree *tree, uint32_t number)
{
    const struct logged_command *commands = tree->commands.items;
    if (!tree->commands.count)
        return 0;
    if (commands[number].first_child)
        return commands[number].first_child;
    while (number && !commands[number].next_sibling)
        number = commands[number].parent;
    return commands[number].next_sibling;
}

void processes_add_line(struct buffer *out, const struct logged_command *command, size_t limit)
{
    size_t start = out->length;
    const char *word = command->words;
    if (!command->word_count)
        quote_shell_word(out, command->program);
    for (uint32_t i = 0; i < command->word_count && out->length - start <= limit; i++) {
        buffer_add(out, i ? " " : "");
        quote_shell_word(out, word);
        word += strlen(word) + 1;
    }
    bool is_long = out->length - start > limit;
    if (is_long) {
        size_t end = start + limit;
        while ((out->data[end] & 0xc0) == 0x80)
            end++;
        buffer_truncate(out, end);
    }
    buffer_add(out, is_long ? "..." : command->is_cut ? " ..." : "");
}

static bool is_interpreter(const char *program)
{
    static const char *const names[] = {"sh",     "bash", "dash", "zsh", "node", "nodejs",
                                        "python", "perl", "ruby", "php", "lua"};
    const char *name = program[0] == '/' ? path_last_name(program) : program;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!text_starts_with(name, names[i]))
            continue;
        const char *version = name + strlen(names[i]);
        if (!version[strspn(version, "0123456789.")])
            return true;
    }
    return false;
}

char *processes_find_script(const struct record *exec)
{
    if (!exec->path || !exec->cwd || exec->cwd[0] != '/' || !is_interpreter(exec->path))
        return NULL;
    size_t first = 1;
    while (first < exec->argv.count && exec->argv.items[first][0] == '-')
        first++;
    if (first >= exec->argv.count)
        return NULL;
    AUTO_FREE char *given = path_absolute(exec->cwd, exec->argv.items[first]);
    AUTO_BUFFER struct buffer path = {0};
    buffer_add_char(&path, '/');
    char *rest = given;
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            path_pop(&path);
        else if (*name && strcmp(name, ".") != 0)
            path_push(&path, name, strlen(name));
    }
    return buffer_take(&path);
}
