#include "bench/replay/timing.h"

#include "policy/base/clock.h"

enum {
    CLOCK_SAMPLES = 1001,
    TRIAL_QUESTIONS = 16,
    MAX_SAMPLES = 1 << 16, /* in one repeat */
    PASSES = 4,            /* that a repeat must have time for */
    CACHE_LINE = 64,
    LEAST_SWEEP = 64 << 20,
    QUICK_PREPARATION = 300000000, /* a slower one is not repeated */
    SAMPLE_STEP = 7919,            /* a prime, so that cold samples spread over a trace */
};

static int64_t now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t timing_quantile(time_list *times, double share)
{
    if (!times->count)
        return 0;
    qsort(times->items, times->count, sizeof(*times->items), compare_times);
    return times->items[(size_t)(share * (double)times->count)];
}

int64_t timing_clock_cost(void)
{
    time_list times = {0};
    for (int i = 0; i < CLOCK_SAMPLES; i++) {
        int64_t began = now();
        int64_t time = now() - began;
        *ARRAY_ADD(times) = time;
    }
    int64_t median = timing_quantile(&times, 0.5);
    free(times.items);
    return median;
}

/* Some processors report the last level of all their chiplets together, hence the upper bound. */
size_t timing_sweep_size(void)
{
    long twice = 2 * sysconf(_SC_LEVEL3_CACHE_SIZE);
    return twice < LEAST_SWEEP        ? LEAST_SWEEP
           : twice > 2L * LEAST_SWEEP ? 2L * LEAST_SWEEP
                                      : (size_t)twice;
}

static void empty_caches(void)
{
    static volatile char *sweep;
    static size_t size;
    if (!sweep) { /* pages that were never written would all be the same one */
        size = timing_sweep_size();
        sweep = memset(must(malloc(size)), 1, size);
    }
    for (size_t at = 0; at < size; at += CACHE_LINE)
        (void)sweep[at];
}

static int64_t time_one(const struct subject *subject, const struct question *question)
{
    int64_t began = now();
    subject_allows(subject, question);
    return now() - began;
}

/* The text is fresh in the cache, as it is in the supervisor. So are the harness and the clock. */
static int64_t time_cold(const struct subject *subject, const struct question *question)
{
    empty_caches();
    AUTO_FREE char *text = copy_string(question->text);
    struct question copy = *question;
    struct contender contender = *subject->contender;
    struct subject asked = {&contender, subject->trace, subject->topic, subject->state};
    copy.text = text;
    (void)now();
    return time_one(&asked, &copy);
}

/* Returns the number of decisions. */
static int64_t pass(const struct subject *subject, size_t stride)
{
    const question_list *questions = subject_questions(subject);
    int64_t asked = 0;
    for (size_t i = 0; i < questions->count; i += stride, asked++)
        subject_allows(subject, &questions->items[i]);
    return asked;
}

static size_t choose_stride(const struct subject *subject, double budget)
{
    size_t count = subject_questions(subject)->count, trial = 1 + count / TRIAL_QUESTIONS;
    pass(subject, trial);
    int64_t began = now(), asked = pass(subject, trial);
    double each = (double)(now() - began) / (double)asked;
    size_t stride = 1 + (size_t)(each * (double)count * PASSES / budget);
    stride = stride < trial ? stride : trial;
    return stride > count / MAX_SAMPLES ? stride : 1 + count / MAX_SAMPLES;
}

void timing_repeat(struct subject *subject, const struct timing_plan *plan)
{
    const question_list *questions = subject_questions(subject);
    double budget = plan->seconds * 1e9 / (double)plan->repeats;
    if (!subject->repeats.count)
        subject->stride = choose_stride(subject, budget);
    else if (subject->preparations.items[0] < QUICK_PREPARATION)
        subject_prepare(subject);

    struct repeat repeat = {0};
    pass(subject, subject->stride);
    for (int64_t began = now(); !repeat.decisions || (double)repeat.time < budget / 2;
         repeat.time = now() - began)
        for (int64_t least = repeat.decisions + TRIAL_QUESTIONS; repeat.decisions < least;)
            repeat.decisions += pass(subject, subject->stride);
    for (size_t i = 0; i < questions->count; i += subject->stride) {
        int64_t time = time_one(subject, &questions->items[i]);
        *ARRAY_ADD(repeat.warm) = time;
    }
    for (size_t i = 0; questions->count && i < plan->cold; i++) {
        size_t chosen = (subject->repeats.count * plan->cold + i) * SAMPLE_STEP % questions->count;
        int64_t time = time_cold(subject, &questions->items[chosen]);
        *ARRAY_ADD(repeat.cold) = time;
    }
    *ARRAY_ADD(subject->repeats) = repeat;
}
