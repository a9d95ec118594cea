/* Finds a shell line among the commands that a settings file has Claude Code run by itself. */
#include "policy/claude/internal.h"

/* With `args`, the command is a program's name, and Claude Code starts it without the prefix. */
static bool runs(const struct json *entry, const char *line)
{
    const struct json *command = json_member(entry, "command");
    return json_is_text(command, line) && command->type == JSON_STRING &&
           !json_member(entry, "args");
}

static bool event_runs(const struct json *event, const char *line)
{
    JSON_FOREACH(group, event, JSON_ARRAY) {
        JSON_FOREACH(hook, json_member(group, "hooks"), JSON_ARRAY) {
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
    JSON_FOREACH(event, json_member(top, "hooks"), JSON_OBJECT) {
        if (!json_is_remark(event->key) && event_runs(event, line))
            return true;
    }
    return false;
}
