#include "policy/base/fold.h"

#include "policy/base/scope.h"
#include "policy/base/utf8.h"

/* Sorted. Every `step`th character c from `first` to `last` folds to folded + (c - first). */
static const struct {
    uint16_t first, last, folded, step;
} ranges[] = {
    {0x00b5, 0x00b5, 0x03bc, 1}, {0x00c0, 0x00d6, 0x00e0, 1}, {0x00d8, 0x00de, 0x00f8, 1},
    {0x0100, 0x012e, 0x0101, 2}, {0x0132, 0x0136, 0x0133, 2}, {0x0139, 0x0147, 0x013a, 2},
    {0x014a, 0x0176, 0x014b, 2}, {0x0178, 0x0178, 0x00ff, 1}, {0x0179, 0x017d, 0x017a, 2},
    {0x017f, 0x017f, 0x0073, 1}, {0x01a0, 0x01a4, 0x01a1, 2}, {0x01af, 0x01af, 0x01b0, 1},
    {0x01cd, 0x01db, 0x01ce, 2}, {0x01de, 0x01ee, 0x01df, 2}, {0x01f8, 0x021e, 0x01f9, 2},
    {0x0222, 0x0232, 0x0223, 2}, {0x0386, 0x0386, 0x03ac, 1}, {0x0388, 0x038a, 0x03ad, 1},
    {0x038c, 0x038c, 0x03cc, 1}, {0x038e, 0x038f, 0x03cd, 1}, {0x0391, 0x03a1, 0x03b1, 1},
    {0x03a3, 0x03ab, 0x03c3, 1}, {0x03c2, 0x03c2, 0x03c3, 1}, {0x03d8, 0x03ee, 0x03d9, 2},
    {0x0400, 0x040f, 0x0450, 1}, {0x0410, 0x042f, 0x0430, 1}, {0x0460, 0x0480, 0x0461, 2},
    {0x048a, 0x04be, 0x048b, 2}, {0x04c0, 0x04c0, 0x04cf, 1}, {0x04c1, 0x04cd, 0x04c2, 2},
    {0x04d0, 0x052e, 0x04d1, 2}, {0x0531, 0x0556, 0x0561, 1}, {0x1e00, 0x1e94, 0x1e01, 2},
    {0x1e9e, 0x1e9e, 0x00df, 1}, {0x1ea0, 0x1efe, 0x1ea1, 2}, {0x2126, 0x2126, 0x03c9, 1},
    {0x212a, 0x212a, 0x006b, 1}, {0x212b, 0x212b, 0x00e5, 1}, {0x2160, 0x216f, 0x2170, 1},
    {0x24b6, 0x24cf, 0x24d0, 1}, {0xff21, 0xff3a, 0xff41, 1},
};

/* Characters that fold to several ASCII letters, and those that ext4 and HFS+ ignore. */
static const struct {
    uint32_t first, last;
    const char *folded;
} expansions[] = {
    {0xad, 0xad, ""},        {0xdf, 0xdf, "ss"},      {0x34f, 0x34f, ""},
    {0x61c, 0x61c, ""},      {0x115f, 0x1160, ""},    {0x17b4, 0x17b5, ""},
    {0x180b, 0x180f, ""},    {0x1e9e, 0x1e9e, "ss"},  {0x200b, 0x200f, ""},
    {0x202a, 0x202e, ""},    {0x2060, 0x206f, ""},    {0x3164, 0x3164, ""},
    {0xfb00, 0xfb00, "ff"},  {0xfb01, 0xfb01, "fi"},  {0xfb02, 0xfb02, "fl"},
    {0xfb03, 0xfb03, "ffi"}, {0xfb04, 0xfb04, "ffl"}, {0xfb05, 0xfb06, "st"},
    {0xfe00, 0xfe0f, ""},    {0xfeff, 0xfeff, ""},    {0xffa0, 0xffa0, ""},
    {0xfff0, 0xfff8, ""},    {0x1bca0, 0x1bca3, ""},  {0x1d173, 0x1d17a, ""},
    {0xe0000, 0xe0fff, ""},
};

uint32_t fold_next(const char **at, const char *end)
{
    uint32_t code = (unsigned char)*(*at)++;
    if (code < 0x80)
        return code;
    char bytes[5] = {(char)code};
    memcpy(bytes + 1, *at, end - *at < 3 ? (size_t)(end - *at) : 3);
    size_t length = utf8_decode(bytes, &code);
    if (!length)
        return 0xdc00 | (unsigned char)bytes[0];
    *at += length - 1;
    return code;
}

uint32_t fold_character(uint32_t code)
{
    if (code < 0x80)
        return code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
    for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i].first; i++) {
        uint32_t offset = code - ranges[i].first;
        if (code <= ranges[i].last && offset % ranges[i].step == 0)
            return ranges[i].folded + offset;
    }
    return code;
}

size_t fold_text(const char *text, size_t length, char *out)
{
    size_t written = 0;
    for (const char *end = text + length; text < end;) {
        if ((unsigned char)*text < 0x80)
            out[written++] = (char)fold_character((unsigned char)*text++);
        else
            written += utf8_encode(fold_character(fold_next(&text, end)), out + written);
    }
    return written;
}

static const char *expansion_of(uint32_t code)
{
    for (size_t i = 0; i < COUNT_OF(expansions); i++)
        if (code >= expansions[i].first && code <= expansions[i].last)
            return expansions[i].folded;
    return NULL;
}

char fold_stream_refill(struct fold_stream *stream)
{
    while (!*stream->pending && stream->at < stream->end) {
        uint32_t code = fold_next(&stream->at, stream->end);
        stream->pending = expansion_of(code);
        if (!stream->pending) {
            stream->room[utf8_encode(fold_character(code), stream->room)] = '\0';
            stream->pending = stream->room;
        }
    }
    return (char)(*stream->pending ? *stream->pending++ : 0);
}
