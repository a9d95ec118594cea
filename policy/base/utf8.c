#include "policy/base/utf8.h"

#include "policy/base/scope.h"

#include <stdbool.h>

size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

size_t utf8_encode(uint32_t code, char *out)
{
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        out[0] = (char)(code & 0xff);
        return 1;
    }
    size_t length = 2 + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)((0xf00U >> length | code) & 0xff);
    return length;
}

/* The two joiners, U+200C and U+200D, are left out: scripts and emoji need them. */
static const unsigned invisible[][2] = {
    {0x01, 0x1f},     {0x7f, 0xa0},     {0xad, 0xad},     {0x2000, 0x200b}, {0x200e, 0x200f},
    {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000}, {0xfeff, 0xfeff},
};

unsigned utf8_find_invisible(const char *text)
{
    for (size_t length; *text; text += length ?: 1) {
        uint32_t point;
        length = utf8_decode(text, &point);
        for (size_t i = 0; length && i < COUNT_OF(invisible); i++) {
            if (point >= invisible[i][0] && point <= invisible[i][1])
                return point;
        }
    }
    return 0;
}
