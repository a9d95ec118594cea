/* Finds a shell line among the commands that a settings file has Claude Code run by itself. */
#include "policy/claude/scopes.h"

static const struct json *first_in(const struct json *value, enum json_type type)
{
    return value && value->type == type ? value->first : NULL;
}

static bool is_text(const struct json *value, const char *text)
{
    return value && value->type == JSON_STRING && strcmp(value->text, text) == 0;
}

/* With `args`, the command is a program's name, and Claude Code starts it without the prefix. */
static bool runs(const struct json *entry, const char *line)
{
    return is_text(json_find(entry, "command"), line) && !json_find(entry, "args");
}

static bool event_runs(const struct json *event, const char *line)
{
    for (const struct json *group = first_in(event, JSON_ARRAY); group; group = group->next) {
        const struct json *hook = first_in(json_find(group, "hooks"), JSON_ARRAY);
        for (; hook; hook = hook->next) {
            if (runs(hook, line))
                return true;
        }
    }
    return false;
}

bool claude_has_hook(const struct json *top, const char *line)
{
    static const char *const singles[] = {"statusLine", "subagentStatusLine", "fileSuggestion"};
    for (size_t i = 0; i < COUNT_OF(singles); i++) {
        if (runs(json_member(top, singles[i]), line))
            return true;
    }
    const struct json *event = first_in(json_member(top, "hooks"), JSON_OBJECT);
    for (; event; event = event->next) {
        if (!json_is_remark(event->key) && event_runs(event, line))
            return true;
    }
    return false;
}
