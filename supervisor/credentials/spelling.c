#include "supervisor/credentials/spelling.h"

#include <ctype.h>

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* What each spelling with percent signs leaves as it is, besides letters and digits. */
static const char *const unescaped[SPELLINGS] = {
    [SPELLING_PATH] = "-._~/:@!$&'()*+,;=",
    [SPELLING_QUERY] = "-._~",
    [SPELLING_QUERY_WITH_SLASHES] = "-._~/",
    [SPELLING_QUERY_WITH_PLUS] = "-._~",
};

static void add_for_url(struct buffer *out, enum spelling spelling, char byte)
{
    if (isalnum((unsigned char)byte) || (byte && strchr(unescaped[spelling], byte)))
        buffer_add_char(out, byte);
    else if (byte == ' ' && spelling == SPELLING_QUERY_WITH_PLUS)
        buffer_add_char(out, '+');
    else
        buffer_format(out, "%%%02X", (unsigned char)byte);
}

static void add_for_json(struct buffer *out, enum spelling spelling, char byte)
{
    static const char plain[] = "\"\\\b\f\n\r\t/", escaped[] = "\"\\bfnrt/";
    const char *found = byte ? strchr(plain, byte) : NULL;
    if (found && (byte != '/' || spelling == SPELLING_JSON_WITH_SLASHES_ESCAPED))
        buffer_format(out, "\\%c", escaped[found - plain]);
    else if ((unsigned char)byte < ' ')
        buffer_format(out, "\\u%04x", (unsigned)byte);
    else
        buffer_add_char(out, byte);
}

void spelling_add(struct buffer *out, enum spelling spelling, const struct buffer *text)
{
    for (size_t i = 0; i < text->length; i++) {
        if (spelling == SPELLING_RAW)
            buffer_add_char(out, text->data[i]);
        else if (unescaped[spelling])
            add_for_url(out, spelling, text->data[i]);
        else
            add_for_json(out, spelling, text->data[i]);
    }
}

void spelling_add_stretched(struct buffer *out, enum spelling spelling, const struct buffer *text,
                            size_t length)
{
    size_t spare = length - text->length;
    for (size_t i = 0; i < text->length; i++) {
        bool escapes = unescaped[spelling] && spare >= 2;
        buffer_format(out, escapes ? "%%%02X" : "%c", text->data[i]);
        spare -= escapes ? 2 : 0;
    }
    for (; spare; spare--)
        buffer_add_char(out, '_');
}

char spelling_base64_digit(unsigned value)
{
    return base64_digits[value & 63];
}

int spelling_base64_value(char digit)
{
    if (digit == '-' || digit == '_')
        return digit == '-' ? 62 : 63;
    const char *found = digit ? strchr(base64_digits, digit) : NULL;
    return found ? (int)(found - base64_digits) : -1;
}

void spelling_add_base64(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i += 3) {
        size_t count = length - i < 3 ? length - i : 3;
        unsigned group = 0;
        for (size_t j = 0; j < 3; j++)
            group = group << 8 | (j < count ? (unsigned char)bytes[i + j] : 0);
        for (size_t j = 0; j <= count; j++)
            buffer_add_char(out, spelling_base64_digit(group >> (18 - 6 * j)));
        buffer_append(out, "==", 3 - count);
    }
}

bool spelling_read_base64(struct buffer *out, const char *digits, size_t length)
{
    while (length && digits[length - 1] == '=')
        length--;
    unsigned group = 0, bits = 0;
    for (size_t i = 0; i < length; i++) {
        int value = spelling_base64_value(digits[i]);
        if (value < 0)
            return false;
        group = (group & 0xff) << 6 | (unsigned)value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buffer_add_char(out, (char)(group >> bits));
        }
    }
    return true;
}

void spelling_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}
