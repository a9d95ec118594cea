#include "tools/log/likeness.h"

#include "policy/base/text.h"

#include <ctype.h>

enum {
    RANDOM_MIN = 6, /* as mkstemp makes them */
    RANDOM_MAX = 16,
    DIGEST_MIN = 8,
};

/* A mark is this byte and a letter. In the text itself the byte is doubled. */
#define MARK "\1"
static const char varying[] = MARK "#";
static const char temporary[] = MARK "T";

/* Adds the mark of the longest of the run's folders that starts here, and returns its length. */
static size_t add_folder(struct buffer *out, const struct activity *activity, const char *at)
{
    const char *const folders[][2] = {
        {activity->cwd, MARK "P"}, {activity->tmpdir, temporary}, {activity->home, MARK "H"}};
    size_t longest = 0;
    const char *mark = "";
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        size_t length = strlen(folders[i][0] ?: "");
        if (length > 1 && length > longest && strncmp(at, folders[i][0], length) == 0 &&
            strchr("/ :;,'\"\n", at[length])) {
            longest = length;
            mark = folders[i][1];
        }
    }
    buffer_add(out, mark);
    return longest;
}

static bool ends_with(const struct buffer *out, const char *end)
{
    size_t length = strlen(end);
    return out->length >= length && memcmp(out->data + out->length - length, end, length) == 0;
}

/*
 * Whether a word would follow a name and a separator. A hidden name or an option has no such name.
 */
static bool is_at_suffix(const struct buffer *out)
{
    return out->length > 1 && strchr(".-_", out->data[out->length - 1]) &&
           !strchr("/.- ", out->data[out->length - 2]); /* strchr also finds a NUL */
}

/* Judges a run of letters and digits, by its looks and by what has come before it. */
static bool looks_random(const struct buffer *out, const char *word, size_t length)
{
    size_t hex = 0;
    size_t lower = 0;
    size_t upper = 0;
    for (size_t i = 0; i < length; i++) {
        hex += isxdigit((unsigned char)word[i]) != 0;
        lower += islower((unsigned char)word[i]) != 0;
        upper += isupper((unsigned char)word[i]) != 0;
    }
    if (hex == length && length >= DIGEST_MIN)
        return true;
    if (length < RANDOM_MIN || length > RANDOM_MAX)
        return false;
    bool is_word = lower + (isupper((unsigned char)*word) != 0) == length || upper == length;
    return !is_word || text_starts_with(word, "tmp") || ends_with(out, "tmp.") ||
           (is_at_suffix(out) && length == RANDOM_MIN);
}

/* Parts that vary count as one if only a dot or a dash is between them, as in a version. */
static void add_varying(struct buffer *out)
{
    if (ends_with(out, MARK "#.") || ends_with(out, MARK "#-"))
        buffer_truncate(out, out->length - 1);
    else if (!ends_with(out, varying))
        buffer_add(out, varying);
}

static size_t add_word(struct buffer *out, const char *word)
{
    size_t length = 0;
    bool is_in_tmpdir = ends_with(out, MARK "T/");
    while (isalnum((unsigned char)word[length]) || (is_in_tmpdir && word[length] == '_'))
        length++;
    if (is_in_tmpdir || looks_random(out, word, length)) {
        add_varying(out);
        return length;
    }
    for (size_t i = 0; i < length; i++) {
        if (isdigit((unsigned char)word[i]))
            add_varying(out);
        else
            buffer_add_char(out, word[i]);
    }
    return length;
}

void likeness_add(struct buffer *out, const struct activity *activity, const char *text,
                  bool is_loose)
{
    while (*text) {
        size_t taken = *text == '/' ? add_folder(out, activity, text) : 0;
        if (!taken && is_loose && isalnum((unsigned char)*text))
            taken = add_word(out, text);
        if (!taken) {
            buffer_add(out, *text == MARK[0] ? MARK : "");
            buffer_add_char(out, *text);
        }
        text += taken ?: 1;
    }
}
