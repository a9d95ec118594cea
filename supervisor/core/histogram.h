/* Counts times in nanoseconds, to within 1/32 of their value. A zeroed histogram is empty. */
#pragma once

#include "policy/base/buffer.h"

#include <stdint.h>

/* Each doubling of the time has 32 buckets. The last bucket takes all beyond 36 minutes. */
enum {
    HISTOGRAM_FINE_BITS = 5,
    HISTOGRAM_LONGEST_BITS = 41,
    HISTOGRAM_BUCKETS = (HISTOGRAM_LONGEST_BITS - HISTOGRAM_FINE_BITS + 1) << HISTOGRAM_FINE_BITS,
};

struct histogram {
    uint64_t count;
    uint64_t sum;
    uint64_t max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_count(struct histogram *histogram, uint64_t value);

/* Writes one that is not empty as a member of a JSON object: see docs/stats.md. */
void histogram_write(struct buffer *out, const char *name, const struct histogram *histogram);
