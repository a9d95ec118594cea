/*
 * A Range could cut a real value in two, so that neither part is recognised. So the server is asked
 * for an extra margin on each side, and the client's own range is cut out after the search.
 */
#include "supervisor/relay/http/internal.h"

#include <inttypes.h>

#define NO_END UINT64_MAX

static uint64_t less(uint64_t number, uint64_t amount)
{
    return number > amount ? number - amount : 0;
}

bool range_widen(struct span value, uint64_t margin, struct byte_range *range, struct buffer *out)
{
    *range = (struct byte_range){.last = NO_END, .margin = margin};
    if (!span_is(span_cut(&value, '='), "bytes"))
        return false;
    struct span first = span_cut(&value, '-');
    if (!first.length) {
        if (!span_decimal(value, &range->suffix) || !range->suffix)
            return false;
        buffer_format(out, "Range: bytes=-%" PRIu64 "\r\n", range->suffix + margin);
        return true;
    }
    if (!span_decimal(first, &range->first) ||
        (value.length && !span_decimal(value, &range->last)) || range->last < range->first)
        return false;
    buffer_format(out, "Range: bytes=%" PRIu64 "-", less(range->first, margin));
    if (range->last != NO_END)
        buffer_format(out, "%" PRIu64, range->last + margin);
    buffer_add(out, "\r\n");
    return true;
}

bool range_narrow(const struct byte_range *range, struct span value, struct body_cut *cut,
                  struct buffer *out)
{
    uint64_t start, end, total;
    if (!span_is(span_cut(&value, ' '), "bytes") || !span_decimal(span_cut(&value, '-'), &start) ||
        !span_decimal(span_cut(&value, '/'), &end) || !span_decimal(value, &total) || start > end ||
        end >= total)
        return false;
    uint64_t first = range->suffix ? less(total, range->suffix) : range->first;
    if (first >= total) {
        *cut = (struct body_cut){0, 0};
        buffer_format(out, "Content-Range: bytes */%" PRIu64 "\r\n", total);
        return true;
    }
    uint64_t safe_end = end + 1 == total ? total : less(end + 1, range->margin);
    if (start > less(first, range->margin) || safe_end <= first)
        return false;
    uint64_t last = range->last < safe_end ? range->last : safe_end - 1;
    *cut = (struct body_cut){first - start, last - first + 1};
    buffer_format(out, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n", first, last,
                  total);
    return true;
}
