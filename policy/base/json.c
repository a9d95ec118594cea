/*
 * jsmn finds the end of each string and word. Nesting is parsed here, because jsmn checks no commas
 * or colons, knows no comments, and searches backwards at each closing bracket.
 */
#include "policy/base/json.h"

#include "policy/base/fold.h"
#include "policy/base/map.h"
#include "policy/base/text.h"
#include "policy/base/utf8.h"

#define JSMN_STATIC
#include <jsmn.h>

#define DIGITS "0123456789"

enum {
    MAX_WORD = 64,
    REPLACEMENT = 0xfffd,
};

struct json_reader {
    struct arena *arena;
    const char *at;
    const char *end;
    struct json_place place; /* of `at` */
    size_t values;
    struct json_fault *fault;
    const char *text;
    bool is_loose;
};

PRINTF_LIKE(3, 4)
static int fail(struct json_reader *reader, struct json_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&reader->fault->message, format, arguments);
    va_end(arguments);
    reader->fault->place = place;
    return -EINVAL;
}

static bool looks_at(const struct json_reader *reader, const char *text)
{
    size_t length = strlen(text);
    return (size_t)(reader->end - reader->at) >= length && !memcmp(reader->at, text, length);
}

static void advance(struct json_reader *reader, size_t count)
{
    for (; count; count--) {
        bool ends_line = *reader->at == '\n' || (*reader->at == '\r' && !looks_at(reader, "\r\n"));
        if (ends_line)
            reader->place = (struct json_place){reader->place.line + 1, 1};
        else
            reader->place.column += ((unsigned char)*reader->at & 0xc0) != 0x80;
        reader->at++;
    }
}

static bool take(struct json_reader *reader, const char *text)
{
    bool found = looks_at(reader, text);
    if (found)
        advance(reader, strlen(text));
    return found;
}

/* Fails at the current character, with a hint for common mistakes such as curly quotes. */
static int unexpected(struct json_reader *reader, const char *wanted)
{
    if (reader->at == reader->end)
        return fail(reader, reader->place, "the text ends early; expected %s", wanted);
    const char *next = reader->at;
    uint32_t code = fold_next(&next, reader->end);
    if (code == '\'' || (code >= 0x2018 && code <= 0x201f))
        return fail(reader, reader->place, "expected %s; strings take straight double quotes",
                    wanted);
    if (code == '#')
        return fail(reader, reader->place, "expected %s; a comment starts with //", wanted);
    if (code < ' ' || code > '~')
        return fail(reader, reader->place, "expected %s, not the character U+%04X; remove it",
                    wanted, code);
    return fail(reader, reader->place, "expected %s, not '%c'", wanted, (char)code);
}

static int skip_blanks(struct json_reader *reader)
{
    while (reader->at < reader->end) {
        struct json_place start = reader->place;
        char byte = *reader->at;
        if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n') {
            advance(reader, 1);
        } else if (take(reader, "//")) {
            while (reader->at < reader->end && reader->place.line == start.line)
                advance(reader, 1);
        } else if (take(reader, "/*")) {
            const char *close = memmem(reader->at, (size_t)(reader->end - reader->at), "*/", 2);
            if (!close)
                return fail(reader, start, "this comment never ends; close it with */");
            advance(reader, (size_t)(close + 2 - reader->at));
        } else {
            break;
        }
    }
    return 0;
}

/* The length of the token at the start of `length` bytes, without quotes, or jsmn's error. */
static int cut_token(const struct json_reader *reader, size_t length)
{
    jsmn_parser parser;
    jsmntok_t token = {.end = -1};
    jsmn_init(&parser);
    /* With room for one token, jsmn stops at the second. */
    int status = jsmn_parse(&parser, reader->at, length, &token, 1);
    if (token.end >= 0)
        return token.end - token.start;
    return status < 0 ? status : JSMN_ERROR_INVAL;
}

static uint32_t read_hex(const char **at)
{
    char digits[5] = {0};
    memcpy(digits, *at, 4);
    *at += 4;
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* The character of an escape that jsmn has checked, or 0 if a string cannot hold it. */
static uint32_t read_escape(const char **at, const char *end)
{
    static const char letters[] = "bfnrt";
    char letter = *(*at)++;
    const char *named = strchr(letters, letter);
    if (letter != 'u')
        return (unsigned char)(named ? "\b\f\n\r\t"[named - letters] : letter);
    uint32_t code = read_hex(at);
    if (code >= 0xd800 && code < 0xdc00 && end - *at >= 6 && !memcmp(*at, "\\u", 2)) {
        *at += 2;
        uint32_t low = read_hex(at);
        return low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
    }
    /* \udcNN stands for a byte that is not UTF-8, as in the audit log. */
    return code < 0xd800 || code > 0xdfff || (code >= 0xdc80 && code <= 0xdcff) ? code : 0;
}

static int read_string(struct json_reader *reader, const char **text)
{
    static const char unclosed[] = "this string does not end on its line; close it with \"";
    struct json_place place = reader->place;
    int length = cut_token(reader, (size_t)(reader->end - reader->at));
    if (length == JSMN_ERROR_PART)
        return fail(reader, place, unclosed);
    if (length < 0)
        return fail(reader, place, "this string has a bad escape; write a backslash as \\\\");
    char *out = arena_allocate(reader->arena, (size_t)length + 1);
    *text = out;
    for (const char *at = reader->at + 1, *end = at + length; at < end;) {
        uint32_t code = fold_next(&at, end);
        if (code == '\n' || code == '\r')
            return fail(reader, place, unclosed);
        if (code < ' ')
            return fail(reader, place, "this string holds a control character; write \\u%04x",
                        code);
        if (code >= 0xdc80 && code <= 0xdcff && !reader->is_loose)
            return fail(reader, place, "this string is not UTF-8; save the file as UTF-8");
        if (code == '\\' && !(code = read_escape(&at, end)) && !reader->is_loose)
            return fail(reader, place,
                        "this string holds a NUL or half a surrogate pair; remove it");
        out += utf8_encode(code ?: REPLACEMENT, out);
    }
    advance(reader, (size_t)length + 2);
    return 0;
}

static bool skip_digits(const char **text)
{
    size_t count = strspn(*text, DIGITS);
    *text += count;
    return count > 0;
}

static bool is_number(const char *text)
{
    text += *text == '-';
    if (*text == '0')
        text++;
    else if (!skip_digits(&text))
        return false;
    if (*text == '.' && (text++, !skip_digits(&text)))
        return false;
    if (*text == 'e' || *text == 'E') {
        text += 1 + (text[1] == '+' || text[1] == '-');
        if (!skip_digits(&text))
            return false;
    }
    return !*text;
}

static int read_word(struct json_reader *reader, struct json *value)
{
    /* A comment may follow a word directly, and jsmn would take it for more of the word. */
    size_t room = 0;
    while (room < MAX_WORD && reader->at + room < reader->end && reader->at[room] > ' ' &&
           reader->at[room] <= '~' && !strchr("/\"'#,:[]{}", reader->at[room]))
        room++;
    int length = room ? cut_token(reader, room) : 0;
    if (length <= 0)
        return unexpected(reader, "a value");
    char *word = arena_bytes(reader->arena, reader->at, (size_t)length);
    if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0)
        value->type = JSON_BOOLEAN;
    else if (is_number(word))
        value->type = JSON_NUMBER;
    else if (strcmp(word, "null") != 0)
        return fail(reader, reader->place,
                    "%s is not a value; write true, false, null, a number, "
                    "or a string in double quotes",
                    word);
    /* Some writers spell every number with a point. */
    if (value->type == JSON_NUMBER && text_ends_with(word, ".0"))
        word[length - 2] = '\0';
    value->text = word;
    advance(reader, (size_t)length);
    return 0;
}

bool json_is_remark(const char *key)
{
    return key[0] == '_' || key[0] == '#' || text_starts_with(key, "//");
}

static int read_key(struct json_reader *reader, struct map *keys, struct json *member)
{
    member->key_place = reader->place;
    member->key = "";
    if (!looks_at(reader, "\""))
        return unexpected(reader, "a key in double quotes, or '}'");
    int error = read_string(reader, &member->key) ?: skip_blanks(reader);
    if (error < 0)
        return error;
    struct json **earlier =
        map_insert(keys, member->key, strlen(member->key), sizeof(struct json *));
    if (*earlier && !json_is_remark(member->key) && !reader->is_loose)
        return fail(reader, member->key_place,
                    "duplicate key \"%.80s\", first on line %u; merge the two", member->key,
                    (*earlier)->key_place.line);
    if (*earlier && reader->is_loose)
        **earlier = (struct json){.type = JSON_NULL, .key = "//", .next = (*earlier)->next};
    *earlier = member;
    return take(reader, ":") ? skip_blanks(reader) : unexpected(reader, "':' after the key");
}

// NOLINTBEGIN(misc-no-recursion): JSON_MAX_DEPTH bounds it.
static int read_value(struct json_reader *reader, struct json *value, unsigned depth);

static int read_members(struct json_reader *reader, struct json *parent, unsigned depth)
{
    if (depth > JSON_MAX_DEPTH)
        return fail(reader, parent->place, "values nest more than %d deep", JSON_MAX_DEPTH);
    bool is_object = parent->type == JSON_OBJECT;
    const char *close = is_object ? "}" : "]";
    AUTO_MAP struct map keys = {0};
    for (const struct json **link = &parent->first;;) {
        int error = skip_blanks(reader);
        if (error < 0 || take(reader, close))
            return error;
        struct json *member = arena_allocate(reader->arena, sizeof(*member));
        *link = member;
        link = &member->next;
        member->member_start = (size_t)(reader->at - reader->text);
        error = is_object ? read_key(reader, &keys, member) : 0;
        error = error ?: read_value(reader, member, depth) ?: skip_blanks(reader);
        if (error < 0 || take(reader, close))
            return error;
        if (!take(reader, ","))
            return unexpected(reader, is_object ? "a comma or '}'" : "a comma or ']'");
    }
}

static int read_contents(struct json_reader *reader, struct json *value, unsigned depth)
{
    if (++reader->values > JSON_MAX_VALUES)
        return fail(reader, value->place, "there are more than %d values", JSON_MAX_VALUES);
    if (looks_at(reader, "\"")) {
        value->type = JSON_STRING;
        return read_string(reader, &value->text);
    }
    if (take(reader, "{"))
        value->type = JSON_OBJECT;
    else if (take(reader, "["))
        value->type = JSON_ARRAY;
    else
        return read_word(reader, value);
    return read_members(reader, value, depth + 1);
}

static int read_value(struct json_reader *reader, struct json *value, unsigned depth)
{
    value->place = reader->place;
    value->start = (size_t)(reader->at - reader->text);
    int error = read_contents(reader, value, depth);
    value->end = (size_t)(reader->at - reader->text);
    return error;
}
// NOLINTEND(misc-no-recursion)

static int parse(struct json_reader reader, const struct json **root)
{
    const char *text = reader.text;
    size_t length = (size_t)(reader.end - text);
    if (looks_at(&reader, "\xff\xfe") || looks_at(&reader, "\xfe\xff") ||
        (length > 1 && !text[0] != !text[1]))
        return fail(&reader, reader.place, "the file is UTF-16; save it as UTF-8");
    if (looks_at(&reader, "\xef\xbb\xbf"))
        reader.at += 3;
    int error = skip_blanks(&reader);
    if (error < 0)
        return error;
    if (reader.at == reader.end)
        return fail(&reader, reader.place, "the settings are empty; write {} to allow nothing");
    struct json *value = arena_allocate(reader.arena, sizeof(*value));
    error = read_value(&reader, value, 0) ?: skip_blanks(&reader);
    if (error < 0)
        return error;
    if (reader.at < reader.end)
        return unexpected(&reader, "the end of the settings");
    *root = value;
    return 0;
}

int json_parse(struct arena *arena, const char *text, size_t length, const struct json **root,
               struct json_fault *fault)
{
    return parse((struct json_reader){arena, text, text + length, {1, 1}, 0, fault, text}, root);
}

int json_parse_loosely(struct arena *arena, const char *text, size_t length,
                       const struct json **root, struct json_fault *fault)
{
    return parse((struct json_reader){arena, text, text + length, {1, 1}, 0, fault, text, true},
                 root);
}

const struct json *json_find(const struct json *value, const char *path)
{
    AUTO_FREE char *names = copy_string(path);
    for (char *rest = names, *name; value && (name = strsep(&rest, "."));) {
        if (*name)
            value = json_member(value, name);
    }
    return value;
}

const struct json *json_member(const struct json *object, const char *key)
{
    JSON_FOREACH(member, object, JSON_OBJECT) {
        if (strcmp(member->key, key) == 0)
            return member->type == JSON_NULL ? NULL : member;
    }
    return NULL;
}

bool json_is_true(const struct json *value)
{
    return value && value->type == JSON_BOOLEAN && value->text[0] == 't';
}

bool json_is_text(const struct json *value, const char *text)
{
    return value && value->text && strcmp(value->text, text) == 0;
}
