#include "bench/replay/timing.h"

enum {
    MIN_PASSES = 3,
    MAX_SAMPLES = 1 << 20,
    CLOCK_SAMPLES = 1001,
    TRIAL_QUESTIONS = 8,
};

struct workload {
    const struct evaluator *subject;
    const void *state;
    const struct trace *trace;
    size_t stride;
};

struct samples {
    ARRAY(double) times;
};

static void samples_free(struct samples *samples)
{
    free(samples->times.items);
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void sort(struct samples *samples)
{
    if (samples->times.count)
        qsort(samples->times.items, samples->times.count, sizeof(double), compare_times);
}

static double quantile(const struct samples *sorted, double share, double less)
{
    size_t count = sorted->times.count;
    double time = count ? sorted->times.items[(size_t)(share * (double)count)] : 0;
    return time > less ? time - less : 0;
}

static double cost_of_clock(void)
{
    CLEANUP(samples_free) struct samples samples = {0};
    for (int i = 0; i < CLOCK_SAMPLES; i++) {
        int64_t began = clock_ns(CLOCK_MONOTONIC);
        double time = timing_since(began);
        *ARRAY_ADD(samples.times) = time;
    }
    sort(&samples);
    return quantile(&samples, 0.5, 0);
}

static double time_together(const struct workload *load)
{
    const struct question *questions = load->trace->questions.items;
    size_t asked = 0;
    int64_t began = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < load->trace->questions.count; i += load->stride, asked++)
        load->subject->allows(load->state, questions[i].access, questions[i].path);
    return timing_since(began) / (double)asked;
}

static void time_each(const struct workload *load, struct samples *samples)
{
    const struct question *questions = load->trace->questions.items;
    for (size_t i = 0; i < load->trace->questions.count; i += load->stride) {
        int64_t began = clock_ns(CLOCK_MONOTONIC);
        load->subject->allows(load->state, questions[i].access, questions[i].path);
        double time = timing_since(began);
        *ARRAY_ADD(samples->times) = time;
    }
}

struct timing timing_measure(const struct evaluator *subject, const void *state,
                             const struct trace *trace, double seconds)
{
    double count = (double)trace->questions.count;
    struct workload load = {subject, state, trace, 1 + trace->questions.count / TRIAL_QUESTIONS};
    double needed = time_together(&load) * count * 2 * MIN_PASSES;
    load.stride = 1 + (size_t)(needed / (seconds * 1e9));

    CLEANUP(samples_free) struct samples passes = {0};
    CLEANUP(samples_free) struct samples each = {0};
    int64_t began = clock_ns(CLOCK_MONOTONIC);
    while (passes.times.count < MIN_PASSES ||
           (timing_since(began) < seconds * 1e9 && each.times.count < MAX_SAMPLES)) {
        double mean = time_together(&load);
        *ARRAY_ADD(passes.times) = mean;
        time_each(&load, &each);
    }
    sort(&passes);
    sort(&each);
    double clock = cost_of_clock();
    return (struct timing){each.times.count, quantile(&passes, 0.5, 0), quantile(&each, 0.5, clock),
                           quantile(&each, 0.99, clock), quantile(&each, 0.999, clock)};
}
