#include "supervisor/report/redact.h"

#include "policy/base/sha256.h"

enum {
    MULTIPLIER = 16777619,
    HINT_SHIFT = 16,
};

struct fingerprint {
    size_t length;
    uint16_t hint;   /* of a rolling hash: it picks the places to compare, and gives little away */
    uint32_t weight; /* in that hash, of the byte that has just left the window */
    char sha256[SHA256_HEX_SIZE];
};

void redaction_add(struct redaction *redaction, const char *value, size_t length)
{
    struct fingerprint print = {length, .weight = 1};
    uint32_t hash = 0;
    for (size_t i = 0; i < length; i++) {
        hash = hash * MULTIPLIER + (unsigned char)value[i];
        print.weight *= MULTIPLIER;
    }
    print.hint = (uint16_t)(hash >> HINT_SHIFT);
    sha256_hex(value, length, print.sha256);
    *ARRAY_ADD(redaction->prints) = print;
}

void redaction_free(struct redaction *redaction)
{
    free(redaction->prints.items);
}

/* Searches `text`, and overwrites the same places in `copy`, which is made at the first. */
static void hide_value(const struct fingerprint *print, const char *text, struct arena *arena,
                       char **copy)
{
    uint32_t hash = 0;
    for (size_t end = 1; text[end - 1]; end++) {
        hash = hash * MULTIPLIER + (unsigned char)text[end - 1];
        if (end > print->length)
            hash -= print->weight * (unsigned char)text[end - 1 - print->length];
        if (end < print->length || hash >> HINT_SHIFT != print->hint)
            continue;
        char hex[SHA256_HEX_SIZE];
        sha256_hex(text + end - print->length, print->length, hex);
        if (strcmp(hex, print->sha256) != 0)
            continue;
        *copy = *copy ?: arena_bytes(arena, text, strlen(text));
        memset(*copy + end - print->length, '*', print->length);
    }
}

/* NULL if the text holds no value. */
static char *hide(const struct redaction *redaction, struct arena *arena, const char *text)
{
    char *copy = NULL;
    for (size_t i = 0; text && i < redaction->prints.count; i++)
        hide_value(&redaction->prints.items[i], text, arena, &copy);
    return copy;
}

void redaction_apply(const struct redaction *redaction, struct arena *arena, struct actor *actor,
                     struct event *event)
{
    if (!redaction->prints.count)
        return;
    const char **texts[] = {
        &actor->exe,         &event->path,   &event->to,       &event->host,
        &event->address,     &event->goal,   &event->subject,  &event->detail,
        &event->points_to,   &event->method, &event->url_path, &event->server_name,
        &event->process.cwd,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = hide(redaction, arena, *texts[i]) ?: *texts[i];

    char *const *argv = event->process.argv;
    if (!argv)
        return;
    size_t count = 0;
    while (argv[count])
        count++;
    char **words = arena_allocate(arena, (count + 1) * sizeof(*words));
    for (size_t i = 0; i <= count; i++)
        words[i] = hide(redaction, arena, argv[i]) ?: argv[i];
    event->process.argv = words;
}
