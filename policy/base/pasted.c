#include "policy/base/pasted.h"

#include "policy/base/text.h"

/* The two joiners, U+200C and U+200D, are left out: scripts and emoji need them. */
static const unsigned ranges[][2] = {
    {0x01, 0x1f},     {0x7f, 0xa0},     {0xad, 0xad},     {0x2000, 0x200b}, {0x200e, 0x200f},
    {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000}, {0xfeff, 0xfeff},
};

unsigned pasted_find_invisible(const char *text)
{
    for (size_t length; *text; text += length ?: 1) {
        length = text_utf8_length(text);
        unsigned point = (unsigned char)*text & (length > 1 ? 0xffU >> (length + 1) : 0xffU);
        for (size_t i = 1; i < length; i++)
            point = point << 6 | ((unsigned char)text[i] & 0x3fU);
        for (size_t i = 0; length && i < COUNT_OF(ranges); i++) {
            if (point >= ranges[i][0] && point <= ranges[i][1])
                return point;
        }
    }
    return 0;
}
