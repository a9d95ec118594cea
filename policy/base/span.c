#include "policy/base/span.h"

bool span_read(struct span *from, size_t count, struct span *part)
{
    if (count > from->length)
        return false;
    *part = (struct span){from->data, count};
    *from = (struct span){from->data + count, from->length - count};
    return true;
}

bool span_read_number(struct span *from, size_t size, size_t *number)
{
    struct span digits;
    if (!span_read(from, size, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < size; i++)
        *number = *number << 8 | (unsigned char)digits.data[i];
    return true;
}

bool span_read_vector(struct span *from, size_t size, struct span *part)
{
    size_t count;
    return span_read_number(from, size, &count) && span_read(from, count, part);
}
