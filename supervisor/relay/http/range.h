/*
 * A Range could cut a real value in two, so that neither part is recognised. So the server is asked
 * for an extra margin on each side, and the client's own range is cut out after the search.
 */
#pragma once

#include "supervisor/relay/http/head.h"

struct byte_range {
    uint64_t first, last;
    uint64_t suffix; /* if not 0: this many bytes at the end */
    uint64_t margin;
};

/* What to pass on of a body. */
struct body_cut {
    uint64_t skip, keep;
};

#define BODY_CUT_NONE ((struct body_cut){0, UINT64_MAX})

/* Reads a Range field, and adds the wider one's line. False unless it asks for one range. */
bool range_widen(struct span value, uint64_t margin, struct byte_range *range, struct buffer *out);

/*
 * Reads the Content-Range of the answer, and adds the client's line. Nothing is kept if its range
 * lies past the end. False if the server sent too little around the range.
 */
bool range_narrow(const struct byte_range *range, struct span value, struct body_cut *cut,
                  struct buffer *out);
