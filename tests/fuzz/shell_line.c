/*
 * Any shell line is reviewed, and none is excluded from the sandbox if it starts another program.
 */
#include "tools/claude/command_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct claude_rule denied = {"git push:*"};
    static struct claude_rule excluded = {"docker *"};
    const struct claude_modes modes = {.denied = {&denied, 1}, .excluded = {&excluded, 1}};
    const struct shell_context context = {"/nonexistent/p/sub", "/nonexistent/p", "/nonexistent"};
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_SHELL_LINE struct shell_line line = {0};
    bool is_whole = shell_read(text, &line) == 0;
    if (!command_rules_review(&modes, &context, text).is_doubtful && !is_whole)
        abort();
    bool is_excluded = command_rules_exclude(&modes, text);
    if (is_excluded && !is_whole)
        abort();
    for (size_t i = 0; i < line.commands.count; i++) {
        const struct shell_word *word = line.commands.items[i].words;
        if (word->fixed > strlen(word->text) || (is_excluded && strcmp(word->text, "docker") != 0))
            abort();
    }
    return 0;
}
