#include "supervisor/report/redact.h"

#include "policy/base/json_writer.h"
#include "policy/base/sha256.h"
#include "policy/base/text.h"

#include <ctype.h>

enum {
    MULTIPLIER = 16777619,
    HINT_SHIFT = 16,
    LONGEST_ESCAPE = 6, /* a backslash, "u" and four digits */
};

struct fingerprint {
    size_t length;
    uint16_t hint;   /* of a rolling hash: it picks the places to compare, and gives little away */
    uint32_t weight; /* in that hash, of the byte that has just left the window */
    char sha256[SHA256_HEX_SIZE];
};

static void add_print(struct redaction *redaction, const char *value, size_t length)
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

/* Returns whether that changed anything. */
static bool make_lower_case(char *text)
{
    bool has_changed = false;
    for (; *text; text++) {
        has_changed |= isupper((unsigned char)*text) != 0;
        *text = (char)tolower((unsigned char)*text);
    }
    return has_changed;
}

void redaction_add(struct redaction *redaction, const char *value, size_t length)
{
    AUTO_FREE char *text = must(strndup(value, length));
    AUTO_BUFFER struct buffer quoted = {0};
    /* Room first, as a buffer that grows would leave a copy behind. */
    buffer_format(&quoted, "%*s", (int)(length + 1) * LONGEST_ESCAPE, "");
    buffer_truncate(&quoted, 0);
    json_put_string(&quoted, NULL, text);
    if (*text)
        add_print(redaction, quoted.data + 1, quoted.length - 2);
    if (make_lower_case(quoted.data)) /* as a host name is logged */
        add_print(redaction, quoted.data + 1, quoted.length - 2);
    explicit_bzero(text, strlen(text));
    explicit_bzero(quoted.data, quoted.length);
}

void redaction_free(struct redaction *redaction)
{
    free(redaction->prints.items);
}

/* Marks where a value is in `text`. Nothing is overwritten yet, since values may overlap. */
static void find_value(const struct fingerprint *print, const char *text, size_t length,
                       char *marks)
{
    uint32_t hash = 0;
    for (size_t end = 1; end <= length; end++) {
        hash = hash * MULTIPLIER + (unsigned char)text[end - 1];
        if (end > print->length)
            hash -= print->weight * (unsigned char)text[end - 1 - print->length];
        if (end < print->length || hash >> HINT_SHIFT != print->hint)
            continue;
        char hex[SHA256_HEX_SIZE];
        sha256_hex(text + end - print->length, print->length, hex);
        if (strcmp(hex, print->sha256) == 0)
            memset(marks + end - print->length, true, print->length);
    }
}

/* Of the character or the escape at `at`, in a JSON string. */
static size_t unit_length(const char *at)
{
    if (*at == '\\')
        return at[1] == 'u' ? LONGEST_ESCAPE : 2;
    return 1;
}

/* An escape is overwritten whole, so that the record stays valid JSON. */
static void hide_in_string(const struct redaction *redaction, char *text, size_t length)
{
    AUTO_FREE char *marks = must(calloc(length + 1, 1));
    for (size_t i = 0; i < redaction->prints.count; i++)
        find_value(&redaction->prints.items[i], text, length, marks);
    for (size_t at = 0, unit; at < length; at += unit) {
        unit = unit_length(text + at);
        if (memchr(marks + at, true, unit))
            memset(text + at, '*', unit);
    }
}

/* These values are stile's own words. Readers act on them, so a secret must not blot them out. */
static bool has_own_value(const char *key)
{
    static const char *const keys[] = {"time\"",    "op\"",    "run\"",   "earlier\"",
                                       "verdict\"", "type\"",  "kind\"",  "call\"",
                                       "error\"",   "reads\"", "sha256\""};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (text_starts_with(key, keys[i]))
            return true;
    }
    return false;
}

void redaction_apply(const struct redaction *redaction, struct buffer *record)
{
    if (!redaction->prints.count)
        return;
    const char *key = "";
    for (char *end = record->data, *start; (start = strchr(end, '"')); end++) {
        for (end = ++start; *end != '"';)
            end += unit_length(end);
        if (end[1] == ':')
            key = start;
        else if (!has_own_value(key))
            hide_in_string(redaction, start, (size_t)(end - start));
    }
}
