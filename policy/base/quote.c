#include "policy/base/quote.h"
#include "policy/base/utf8.h"

#include <ctype.h>

/* Whether a character can move a terminal's cursor or reorder the text around it. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* The length of the leading text that needs no escape and holds none of `special`. */
static size_t plain_length(const char *text, const char special[static 2])
{
    const char *at = text;
    for (;;) {
        uint32_t code;
        size_t length = utf8_decode(at, &code);
        if (!length || is_control(code) || *at == special[0] || *at == special[1])
            return (size_t)(at - text);
        at += length;
    }
}

void quote_json(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (;;) {
        size_t length = plain_length(text, "\"\\");
        buffer_append(out, text, length);
        text += length;
        if (!*text)
            break;
        uint32_t code;
        length = utf8_decode(text, &code);
        if (!length)
            buffer_format(out, "\\udc%02x", (unsigned char)*text);
        else if (code == '\n')
            buffer_add(out, "\\n");
        else if (is_control(code))
            buffer_format(out, "\\u%04x", code);
        else
            buffer_format(out, "\\%c", *text);
        text += length ? length : 1;
    }
    buffer_add_char(out, '"');
}

static void add_escaped(struct buffer *out, const char *text, const char special[static 2])
{
    for (;;) {
        size_t length = plain_length(text, special);
        buffer_append(out, text, length);
        text += length;
        if (!*text)
            return;
        buffer_format(out, "\\x%02x", (unsigned char)*text++);
    }
}

void quote_printable(struct buffer *out, const char *text)
{
    add_escaped(out, text, "\0");
}

void quote_between(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_add(out, before);
    quote_printable(out, text);
    buffer_add(out, after);
}

void quote_shell_word(struct buffer *out, const char *text)
{
    size_t bare = 0;
    while (isalnum((unsigned char)text[bare]) || (text[bare] && strchr("%+,-./:@_", text[bare])))
        bare++;
    if (bare && !text[bare]) {
        buffer_add(out, text);
    } else if (!text[plain_length(text, "'")]) {
        buffer_format(out, "'%s'", text);
    } else {
        buffer_add(out, "$'");
        add_escaped(out, text, "'\\");
        buffer_add_char(out, '\'');
    }
}
