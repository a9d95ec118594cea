/* Times an evaluator on a trace. All times are in nanoseconds. */
#pragma once

#include "bench/replay/evaluator.h"
#include "bench/replay/trace.h"
#include "policy/base/clock.h"

struct timing {
    size_t decisions; /* how many the percentiles are taken from */
    double mean;      /* of the median pass, timed as a whole */
    double p50, p99, p999;
};

static inline double timing_since(int64_t began)
{
    return (double)(clock_ns(CLOCK_MONOTONIC) - began);
}

/* Goes through the questions for about this long; a slow evaluator gets an even sample of them. */
struct timing timing_measure(const struct evaluator *subject, const void *state,
                             const struct trace *trace, double seconds);
