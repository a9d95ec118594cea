#include "policy/base/pasted.h"

#include "policy/base/buffer.h"
#include "policy/base/utf8.h"

/* The two joiners, U+200C and U+200D, are left out: scripts and emoji need them. */
static const unsigned ranges[][2] = {
    {0x01, 0x1f},     {0x7f, 0xa0},     {0xad, 0xad},     {0x2000, 0x200b}, {0x200e, 0x200f},
    {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000}, {0xfeff, 0xfeff},
};

unsigned pasted_find_invisible(const char *text)
{
    for (size_t length; *text; text += length ?: 1) {
        uint32_t point;
        length = utf8_decode(text, &point);
        for (size_t i = 0; length && i < COUNT_OF(ranges); i++) {
            if (point >= ranges[i][0] && point <= ranges[i][1])
                return point;
        }
    }
    return 0;
}
