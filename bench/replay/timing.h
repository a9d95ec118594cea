/* Times an evaluator on a trace. All times are in nanoseconds. */
#pragma once

#include "bench/replay/subject.h"

struct timing_plan {
    double seconds; /* for each subject, over all its repeats */
    size_t repeats;
    size_t cold; /* decisions in each repeat that start with empty caches */
};

/* Adds one repeat to a subject. A slow one gets an even sample of the questions. */
void timing_repeat(struct subject *subject, const struct timing_plan *plan);

/* The median time between two readings of the clock. */
int64_t timing_clock_cost(void);

/* How much memory is read to empty the caches. */
size_t timing_sweep_size(void);

/* Sorts the times, and returns the one with this share of them below it; 0 if there are none. */
int64_t timing_quantile(time_list *times, double share);
