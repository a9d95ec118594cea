#include "supervisor/core/histogram.h"

#include "policy/base/json_writer.h"

enum {
    FINE = 1 << HISTOGRAM_FINE_BITS,
};

static size_t bucket_of(uint64_t value)
{
    int shift = value < FINE ? 0 : 63 - __builtin_clzll(value) - HISTOGRAM_FINE_BITS;
    size_t bucket = (size_t)shift * FINE + (value >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* The largest value that a bucket of this histogram can have taken. */
static uint64_t top_of(const struct histogram *histogram, size_t bucket)
{
    size_t shift = bucket < FINE ? 0 : bucket / FINE - 1;
    uint64_t top = ((bucket - shift * FINE + 1) << shift) - 1;
    return top < histogram->max && bucket < HISTOGRAM_BUCKETS - 1 ? top : histogram->max;
}

void histogram_count(struct histogram *histogram, uint64_t value)
{
    histogram->count++;
    histogram->sum += value;
    histogram->max = value > histogram->max ? value : histogram->max;
    histogram->buckets[bucket_of(value)]++;
}

static uint64_t percentile(const struct histogram *histogram, unsigned per_mille)
{
    uint64_t rank = (histogram->count * per_mille + 999) / 1000;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    return top_of(histogram, bucket);
}

void histogram_write(struct buffer *out, const char *name, const struct histogram *histogram)
{
    json_open(out, name, '{');
    json_put_number(out, "count", (int64_t)histogram->count);
    json_put_number(out, "mean", (int64_t)(histogram->sum / histogram->count));
    json_put_number(out, "p50", (int64_t)percentile(histogram, 500));
    json_put_number(out, "p99", (int64_t)percentile(histogram, 990));
    json_put_number(out, "p99.9", (int64_t)percentile(histogram, 999));
    json_put_number(out, "max", (int64_t)histogram->max);
    json_open(out, "histogram", '[');
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (!histogram->buckets[i])
            continue;
        json_open(out, NULL, '[');
        json_put_number(out, NULL, (int64_t)top_of(histogram, i));
        json_put_number(out, NULL, (int64_t)histogram->buckets[i]);
        json_close(out, ']');
    }
    buffer_add(out, "]}");
}
