#include "policy/base/text.h"

#include <stdio.h>

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

char *text_format(const char *format, ...)
{
    struct buffer out = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&out, format, arguments);
    va_end(arguments);
    return buffer_take(&out);
}

const char *text_size(int64_t bytes, char text[static TEXT_SIZE_ROOM])
{
    static const char *const names[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    size_t power = 0;
    while (power + 1 < COUNT_OF(names) && bytes >> (10 * (power + 1)))
        power++;
    (void)snprintf(text, TEXT_SIZE_ROOM, "%.4g %s", (double)bytes / (double)(1LL << (10 * power)),
                   names[power]);
    return text;
}

uint64_t text_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    return hash;
}
