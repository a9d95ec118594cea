#include "policy/git/config.h"

#include "policy/base/buffer.h"

#include <stdbool.h>

struct config_reader {
    const char *at, *end;
    bool ended;
};

/* CRLF reads as a newline, and so does the end of the text, again and again. */
static char next(struct config_reader *reader)
{
    if (reader->at == reader->end) {
        reader->ended = true;
        return '\n';
    }
    if (reader->at[0] == '\r' && reader->end - reader->at > 1 && reader->at[1] == '\n')
        reader->at++;
    return *reader->at++;
}

/* Git's blanks ignore the locale, and leave out form feed and vertical tab. */
static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static bool is_letter(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

static bool is_name_byte(char byte)
{
    return is_letter(byte) || (byte >= '0' && byte <= '9') || byte == '-';
}

static void add_lower(struct buffer *out, char byte)
{
    buffer_add_char(out, (char)(is_letter(byte) ? byte | 0x20 : byte));
}

static void skip_line(struct config_reader *reader)
{
    while (next(reader) != '\n')
        continue;
}

/* Reads ` "name"]`, of which `byte` is the first blank. */
static bool read_subsection(struct config_reader *reader, char byte, struct buffer *key)
{
    while (is_blank(byte) && byte != '\n')
        byte = next(reader);
    if (byte != '"')
        return false;
    buffer_add_char(key, '.');
    while ((byte = next(reader)) != '"') {
        if (byte == '\\')
            byte = next(reader);
        if (byte == '\n')
            return false;
        buffer_add_char(key, byte);
    }
    return next(reader) == ']';
}

static bool read_section(struct config_reader *reader, struct buffer *key)
{
    char byte;
    while (is_name_byte(byte = next(reader)) || byte == '.')
        add_lower(key, byte);
    if (is_blank(byte))
        return read_subsection(reader, byte, key);
    return byte == ']' && key->length > 0;
}

static bool read_escape(struct config_reader *reader, struct buffer *value)
{
    static const char written[] = "tbn\\\"";
    static const char meant[] = "\t\b\n\\\"";
    char byte = next(reader);
    const char *found = byte ? strchr(written, byte) : NULL;
    if (found)
        buffer_add_char(value, meant[found - written]);
    return found || byte == '\n';
}

/* Blanks between words stay as written, as in git 2.45 and later. Older git makes each a space. */
static bool read_value(struct config_reader *reader, struct buffer *value)
{
    bool quoted = false;
    size_t kept = 0;
    for (char byte; (byte = next(reader)) != '\n';) {
        if (!quoted && (byte == '#' || byte == ';')) {
            skip_line(reader);
            break;
        }
        if (!quoted && is_blank(byte)) {
            if (value->length)
                buffer_add_char(value, byte);
            continue;
        }
        if (byte == '"')
            quoted = !quoted;
        else if (byte != '\\')
            buffer_add_char(value, byte);
        else if (!read_escape(reader, value))
            return false;
        kept = value->length;
    }
    buffer_truncate(value, kept);
    return !quoted;
}

/* Reads a setting whose first letter is `byte`, onto the section that `key` holds. */
static int read_setting(struct config_reader *reader, char byte, struct buffer *key,
                        git_config_visitor *visit, void *context)
{
    for (; is_name_byte(byte); byte = next(reader))
        add_lower(key, byte);
    while (byte == ' ' || byte == '\t')
        byte = next(reader);
    if (byte == '\n')
        return visit(buffer_text(key), NULL, context);
    AUTO_BUFFER struct buffer value = {0};
    if (byte != '=' || !read_value(reader, &value))
        return -EINVAL;
    return visit(buffer_text(key), buffer_text(&value), context);
}

int git_config_read(const char *text, size_t length, git_config_visitor *visit, void *context)
{
    struct config_reader reader = {text, text + length, false};
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        reader.at += 3;

    AUTO_BUFFER struct buffer key = {0};
    size_t section_length = 0;
    while (!reader.ended) {
        char byte = next(&reader);
        if (byte == '#' || byte == ';') {
            skip_line(&reader);
        } else if (byte == '[') {
            buffer_truncate(&key, 0);
            if (!read_section(&reader, &key))
                return -EINVAL;
            buffer_add_char(&key, '.');
            section_length = key.length;
        } else if (is_letter(byte)) {
            buffer_truncate(&key, section_length);
            int error = read_setting(&reader, byte, &key, visit, context);
            if (error < 0)
                return error;
        } else if (!is_blank(byte)) {
            return -EINVAL;
        }
    }
    return 0;
}
