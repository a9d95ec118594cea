#include "supervisor/core/stats.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/map.h"
#include "supervisor/core/sink.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Each doubling of the time has 32 buckets. The last bucket takes all beyond 36 minutes. */
enum {
    FINE_BITS = 5,
    FINE = 1 << FINE_BITS,
    LONGEST_BITS = 41,
    BUCKETS = (LONGEST_BITS - FINE_BITS + 1) * FINE,
    TOTAL = STAGE_COUNT,
};

static const char file_start[] = "{\"stileStats\":1,";

struct histogram {
    uint64_t count;
    uint64_t sum;
    uint64_t max;
    uint64_t buckets[BUCKETS];
};

struct call_kind {
    struct histogram stages[STAGE_COUNT + 1];
};

struct stats {
    const char *name;
    char *path;
    int fd;
    pthread_mutex_t lock;
    struct map kinds;
};

int stats_new(const char *path, struct stats **stats)
{
    struct stat file = {0};
    AUTO_FD int fd = sink_open(path, DEFFILEMODE);
    int error = fd < 0 ? fd : errno_of(fstat(fd, &file));
    /* An earlier run may have left a link under this name, to a file that must not be lost. */
    if (error == 0 && S_ISREG(file.st_mode))
        error = sink_check_contents(path, file_start);
    if (error == -EEXIST)
        complain("%s holds something other than stats, so it was left alone; name another file",
                 path);
    else if (error < 0)
        complain("--stats: cannot open %s: %s", path, strerror(-error));
    if (error < 0)
        return error;
    *stats = NEW(struct stats);
    **stats = (struct stats){path, S_ISREG(file.st_mode) ? realpath(path, NULL) : NULL,
                             take_fd(&fd), PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void stats_free(struct stats *stats)
{
    if (!stats)
        return;
    close(stats->fd);
    map_clear(&stats->kinds);
    free(stats->path);
    free(stats);
}

const char *stats_path(const struct stats *stats)
{
    return stats ? stats->path : NULL;
}

void stats_start(struct timing *timing)
{
    *timing = (struct timing){STAGE_FETCH, 1U << STAGE_FETCH, clock_ns(CLOCK_MONOTONIC)};
}

void stats_switch(struct timing *timing, enum stats_stage stage)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    timing->spent_ns[timing->stage] += now - timing->since_ns;
    timing->since_ns = now;
    timing->stage = stage;
    timing->entered |= 1U << stage;
}

void stats_before_waking(struct timing *timing)
{
    stats_switch(timing, STAGE_ANSWER);
    timing->since_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static size_t bucket_of(uint64_t value)
{
    int shift = value < FINE ? 0 : 63 - __builtin_clzll(value) - FINE_BITS;
    size_t bucket = (size_t)shift * FINE + (value >> shift);
    return bucket < BUCKETS ? bucket : BUCKETS - 1;
}

/* The largest value that a bucket of this histogram can have taken. */
static uint64_t top_of(const struct histogram *histogram, size_t bucket)
{
    size_t shift = bucket < FINE ? 0 : bucket / FINE - 1;
    uint64_t top = ((bucket - shift * FINE + 1) << shift) - 1;
    return top < histogram->max && bucket < BUCKETS - 1 ? top : histogram->max;
}

static void count(struct histogram *histogram, uint64_t value)
{
    histogram->count++;
    histogram->sum += value;
    histogram->max = value > histogram->max ? value : histogram->max;
    histogram->buckets[bucket_of(value)]++;
}

void stats_finish(struct stats *stats, const char *kind, struct timing *timing)
{
    timing->spent_ns[STAGE_ANSWER] += clock_ns(CLOCK_THREAD_CPUTIME_ID) - timing->since_ns;
    LOCKED(&stats->lock);
    struct call_kind *own = map_insert(&stats->kinds, kind, strlen(kind), sizeof(*own));
    uint64_t total = 0;
    for (size_t stage = 0; stage < STAGE_COUNT; stage++) {
        if (timing->entered & 1U << stage)
            count(&own->stages[stage], (uint64_t)timing->spent_ns[stage]);
        total += (uint64_t)timing->spent_ns[stage];
    }
    count(&own->stages[TOTAL], total);
}

static uint64_t percentile(const struct histogram *histogram, unsigned per_mille)
{
    uint64_t rank = (histogram->count * per_mille + 999) / 1000;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    return top_of(histogram, bucket);
}

static void add_histogram(struct buffer *out, const char *name, const struct histogram *histogram)
{
    json_open(out, name, '{');
    json_put_number(out, "count", (int64_t)histogram->count);
    json_put_number(out, "mean", (int64_t)(histogram->sum / histogram->count));
    json_put_number(out, "p50", (int64_t)percentile(histogram, 500));
    json_put_number(out, "p99", (int64_t)percentile(histogram, 990));
    json_put_number(out, "p99.9", (int64_t)percentile(histogram, 999));
    json_put_number(out, "max", (int64_t)histogram->max);
    json_open(out, "histogram", '[');
    for (size_t i = 0; i < BUCKETS; i++) {
        if (!histogram->buckets[i])
            continue;
        json_open(out, NULL, '[');
        json_put_number(out, NULL, (int64_t)top_of(histogram, i));
        json_put_number(out, NULL, (int64_t)histogram->buckets[i]);
        json_close(out, ']');
    }
    buffer_add(out, "]}");
}

/* Each kind of call, and each of its stages, starts a line. */
static void add_kind(struct buffer *out, const char *name, const struct call_kind *kind)
{
    static const char *const names[] = {"fetch", "resolve", "decide", "act", "answer", "total"};
    buffer_add(out, out->data[out->length - 1] == '{' ? "\n" : ",\n");
    json_open(out, name, '{');
    json_put_number(out, "count", (int64_t)kind->stages[TOTAL].count);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!kind->stages[i].count)
            continue;
        buffer_add(out, ",\n");
        add_histogram(out, names[i], &kind->stages[i]);
    }
    json_close(out, '}');
}

int stats_write(struct stats *stats, const char *backend, const char *reads)
{
    AUTO_BUFFER struct buffer out = {0};
    json_open(&out, NULL, '{');
    json_put_number(&out, "stileStats", 1);
    json_put_string(&out, "backend", backend);
    json_put_string(&out, "reads", reads);
    json_put_string(&out, "unit", "ns");
    json_open(&out, "calls", '{');
    LOCKED(&stats->lock);
    MAP_FOREACH(kind, &stats->kinds)
        add_kind(&out, kind.key, kind.value);
    buffer_add(&out, "}}\n");
    int error = stats->path ? errno_of(ftruncate(stats->fd, 0)) : 0;
    if (error < 0 || (error = sink_write(stats->fd, &out)) < 0)
        complain("--stats: cannot write %s: %s", stats->name, strerror(-error));
    return error;
}
