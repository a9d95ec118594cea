#include "tools/records/scan.h"

#include "policy/base/scope.h"
#include "policy/base/utf8.h"

#include <string.h>

char line_peek(struct line_scan *scan)
{
    while (*scan->at == ' ' || *scan->at == '\t' || *scan->at == '\r')
        scan->at++;
    return *scan->at;
}

bool line_take(struct line_scan *scan, char byte)
{
    if (line_peek(scan) != byte)
        return false;
    scan->at++;
    return true;
}

static bool take_unit(struct line_scan *scan, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++, scan->at++) {
        uint32_t digit = (unsigned char)*scan->at - (uint32_t)'0';
        uint32_t letter = ((unsigned char)*scan->at | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

/* Reads what follows "\u". Rejects a NUL, and a lone surrogate that does not stand for a byte. */
static char *put_unicode(struct line_scan *scan, char *out)
{
    char *start = scan->at;
    uint32_t code;
    if (!take_unit(scan, &code))
        return NULL;
    if (code >= 0xd800 && code <= 0xdbff) {
        uint32_t low;
        if (*scan->at != '\\' || *++scan->at != 'u' || (scan->at++, !take_unit(scan, &low)))
            return NULL;
        if (low >= 0xdc00 && low <= 0xdfff)
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    if (code && (code < 0xd800 || code > 0xdfff || (code >= 0xdc80 && code <= 0xdcff)))
        return out + utf8_encode(code, out);
    scan->at = start;
    return NULL;
}

static char *put_escape(struct line_scan *scan, char *out)
{
    static const char letters[] = "\"\\/bfnrtu";
    static const char bytes[] = "\"\\/\b\f\n\r\t";
    const char *letter = *scan->at ? strchr(letters, *scan->at) : NULL;
    if (!letter)
        return NULL;
    scan->at++;
    if (*letter == 'u')
        return put_unicode(scan, out);
    *out = bytes[letter - letters];
    return out + 1;
}

const char *line_string(struct line_scan *scan)
{
    if (!line_take(scan, '"'))
        return NULL;
    char *start = scan->at;
    for (char *out = start; out;) {
        size_t length = strcspn(scan->at, "\"\\");
        if (out != scan->at)
            memmove(out, scan->at, length);
        out += length;
        scan->at += length;
        if (!*scan->at)
            break;
        if (*scan->at++ == '"') {
            *out = '\0';
            return start;
        }
        out = put_escape(scan, out);
    }
    return NULL;
}

const char *line_word(struct line_scan *scan)
{
    static const char *const words[] = {"true", "false", "null"};
    char first = line_peek(scan);
    const char *start = scan->at;
    for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
        const char *letter = words[i];
        if (first != *letter)
            continue;
        for (; *letter && *letter == *scan->at; letter++)
            scan->at++;
        return *letter ? NULL : start;
    }
    scan->at += first == '-';
    if (*scan->at < '0' || *scan->at > '9')
        return NULL;
    while (*scan->at >= '0' && *scan->at <= '9')
        scan->at++;
    if (*scan->at != ',')
        scan->at += strspn(scan->at, "0123456789.eE+-");
    return start;
}

/* Nothing reads such a value, so its brackets are only counted. */
bool line_skip(struct line_scan *scan)
{
    size_t depth = 0;
    do {
        char next = line_peek(scan);
        bool opens = next == '[' || next == '{';
        bool closes = depth && (next == ']' || next == '}');
        if (opens || closes || (depth && (next == ',' || next == ':'))) {
            depth = depth + opens - closes;
            scan->at++;
        } else if (!(next == '"' ? line_string(scan) : line_word(scan))) {
            return false;
        }
    } while (depth);
    return true;
}

const char *line_raw(struct line_scan *scan)
{
    const char *start = scan->at;
    AUTO_FREE char *copy = copy_string(start);
    struct line_scan trial = {copy};
    bool is_whole = line_skip(&trial);
    scan->at += trial.at - copy;
    return is_whole ? start : NULL;
}
