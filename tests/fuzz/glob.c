/* The input is "pattern/name". The automaton's index, glob_match and fnmatch must all agree. */
#include "policy/match/cursor.h"

#include <fnmatch.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool reaches(uint32_t root, struct span pattern, struct span name)
{
    AUTO_AUTOMATON struct automaton automaton;
    automaton_init(&automaton);
    automaton_mark(&automaton, automaton_add_pattern(&automaton, root, pattern), 0, &automaton);
    CLEANUP(cursor_free) struct cursor cursor;
    cursor_start(&cursor, &automaton);
    cursor_step(&cursor, name);
    return cursor_marked(&cursor, 0);
}

/* ASCII without what fnmatch reads its own way: named classes, and brackets left open. */
static bool is_plain(const char *text)
{
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at >= 0x80 || (*at == '[' && strchr(":.=", at[1])))
            return false;
    }
    const char *open = strrchr(text, '[');
    return !open || (strlen(open) > 3 && strchr(open + 3, ']'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    char *slash = strchr(text, '/');
    if (!slash || slash == text || !slash[1] || slash - text > AUTOMATON_MAX_NAME)
        return 0;
    *slash = '\0';
    struct span pattern = {text, strlen(text)};
    struct span name = {slash + 1, strlen(slash + 1)};

    bool exact = glob_match(pattern, name, false);
    bool folded = glob_match(pattern, name, true);
    if ((exact && !folded) || reaches(AUTOMATON_EXACT_ROOT, pattern, name) != exact ||
        reaches(AUTOMATON_FOLDED_ROOT, pattern, name) != folded)
        abort();
    if (is_plain(pattern.data) && is_plain(name.data) &&
        (fnmatch(pattern.data, name.data, FNM_NOESCAPE) == 0) != exact)
        abort();
    return 0;
}
