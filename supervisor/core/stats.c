#include "supervisor/core/stats.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/map.h"
#include "policy/base/text.h"
#include "supervisor/core/histogram.h"
#include "supervisor/core/sink.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    TOTAL = STAGE_COUNT,
};

static const char file_start[] = "{\"stileStats\":1,";

struct call_kind {
    struct histogram stages[STAGE_COUNT + 1];
    struct histogram parts[PART_OTHER];
};

struct lock_times {
    struct histogram times[2]; /* waiting for it, and holding it */
};

struct stats {
    const char *name;
    char *path;
    int fd;
    pthread_mutex_t lock;
    struct map kinds;
    struct map locks; /* by name */
    struct map sites; /* from a site and a use to the value in `locks` */
};

static __thread struct timing *current;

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
    map_clear(&stats->locks);
    map_clear(&stats->sites);
    free(stats->path);
    free(stats);
}

const char *stats_path(const struct stats *stats)
{
    return stats ? stats->path : NULL;
}

void stats_switch(struct timing *timing, enum stats_stage stage)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    timing->spent_ns[timing->stage] += now - timing->since_ns;
    timing->since_ns = now;
    timing->stage = stage;
    timing->entered |= 1U << stage;
}

enum stats_part stats_switch_part(enum stats_part part)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    enum stats_part ended = current->part;
    current->part_ns[ended] += now - current->part_since_ns;
    current->part_since_ns = now;
    current->part = part;
    current->parts_entered |= 1U << part;
    return ended;
}

/* "supervisor/fs/files.c &files->tree_lock" becomes "files.tree_lock", and then the use. */
static struct lock_times *times_of(struct stats *stats, const struct timed_lock *taken)
{
    static const char *const uses[] = {"", ".shared", ".exclusive"};
    const uintptr_t key[] = {(uintptr_t)taken->site, taken->use};
    struct lock_times **known = map_insert(&stats->sites, key, sizeof(key), sizeof(void *));
    if (*known)
        return *known;
    const char *file = strchr(taken->site, ' '), *member = file + strlen(file);
    while (file > taken->site && file[-1] != '/')
        file--;
    while (isalnum((unsigned char)member[-1]) || member[-1] == '_')
        member--;
    AUTO_FREE char *name =
        text_format("%.*s.%s%s", (int)strcspn(file, "."), file, member, uses[taken->use]);
    return *known = map_insert(&stats->locks, name, strlen(name), sizeof(**known));
}

/* Counts the locks that have been released, and keeps the others. The caller holds stats->lock. */
static void count_locks(struct timing *timing)
{
    size_t kept = 0;
    for (size_t i = 0; i < timing->lock_count; i++) {
        struct timed_lock taken = timing->locks[i];
        if (taken.lock) {
            timing->locks[kept++] = taken;
            continue;
        }
        struct lock_times *own = times_of(timing->stats, &taken);
        histogram_count(&own->times[0], (uint64_t)taken.waited_ns);
        histogram_count(&own->times[1], (uint64_t)taken.held_ns);
    }
    timing->lock_count = kept;
}

static void note_wait(void)
{
    if (current->lock_count == STATS_LOCK_USES) {
        pthread_mutex_lock(&current->stats->lock); /* LOCKED would come back here */
        count_locks(current);
        pthread_mutex_unlock(&current->stats->lock);
    }
    current->part_before_wait = stats_switch_part(PART_LOCK);
}

static void note_hold(const void *lock, const char *site, enum lock_use use)
{
    int64_t began = current->part_since_ns;
    stats_switch_part(current->part_before_wait);
    int64_t now = current->part_since_ns;
    if (current->lock_count < STATS_LOCK_USES)
        current->locks[current->lock_count++] =
            (struct timed_lock){lock, site, use, now - began, now};
}

static void note_release(const void *lock)
{
    for (size_t i = current->lock_count; i--;) {
        struct timed_lock *taken = &current->locks[i];
        if (taken->lock == lock) {
            taken->lock = NULL;
            taken->held_ns = clock_ns(CLOCK_MONOTONIC) - taken->held_ns;
            return;
        }
    }
}

void stats_start(struct stats *stats, struct timing *timing)
{
    static const struct lock_watcher watcher = {note_wait, note_hold, note_release};
    *timing = (struct timing){stats, STAGE_FETCH, 1U << STAGE_FETCH, .part = PART_OTHER};
    timing->since_ns = clock_ns(CLOCK_MONOTONIC);
    current = timing;
    lock_watcher = &watcher;
}

void stats_before_waking(struct timing *timing)
{
    lock_watcher = NULL;
    current = NULL;
    stats_switch(timing, STAGE_ANSWER);
    timing->since_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void stats_finish(const char *kind, struct timing *timing)
{
    struct stats *stats = timing->stats;
    timing->spent_ns[STAGE_ANSWER] += clock_ns(CLOCK_THREAD_CPUTIME_ID) - timing->since_ns;
    LOCKED(&stats->lock);
    struct call_kind *own = map_insert(&stats->kinds, kind, strlen(kind), sizeof(*own));
    uint64_t total = 0;
    for (size_t stage = 0; stage < STAGE_COUNT; stage++) {
        if (timing->entered & 1U << stage)
            histogram_count(&own->stages[stage], (uint64_t)timing->spent_ns[stage]);
        total += (uint64_t)timing->spent_ns[stage];
    }
    histogram_count(&own->stages[TOTAL], total);
    for (size_t part = 0; part < PART_OTHER; part++) {
        if (timing->parts_entered & 1U << part)
            histogram_count(&own->parts[part], (uint64_t)timing->part_ns[part]);
    }
    count_locks(timing);
}

/* Adds an object with a histogram for each name. It starts a line, and so does each of those. */
static void add_group(struct buffer *out, const char *name, uint64_t count,
                      const char *const *names, const struct histogram *histograms)
{
    buffer_add(out, out->data[out->length - 1] == '{' ? "\n" : ",\n");
    json_open(out, name, '{');
    json_put_number(out, "count", (int64_t)count);
    for (size_t i = 0; names[i]; i++) {
        if (!histograms[i].count)
            continue;
        buffer_add(out, ",\n");
        histogram_write(out, names[i], &histograms[i]);
    }
    json_close(out, '}');
}

static void add_groups(struct buffer *out, struct stats *stats)
{
    static const char *const stages[] = {"fetch",  "resolve", "decide", "act",
                                         "answer", "total",   NULL};
    static const char *const parts[] = {"policy", "lock", "log", NULL};
    static const char *const times[] = {"wait", "held", NULL};
    LOCKED(&stats->lock);
    json_open(out, "calls", '{');
    MAP_FOREACH(pair, &stats->kinds) {
        const struct call_kind *kind = pair.value;
        add_group(out, pair.key, kind->stages[TOTAL].count, stages, kind->stages);
    }
    json_close(out, '}');
    json_open(out, "parts", '{');
    MAP_FOREACH(pair, &stats->kinds) {
        const struct call_kind *kind = pair.value;
        add_group(out, pair.key, kind->stages[TOTAL].count, parts, kind->parts);
    }
    json_close(out, '}');
    json_open(out, "locks", '{');
    MAP_FOREACH(pair, &stats->locks) {
        const struct lock_times *lock = pair.value;
        add_group(out, pair.key, lock->times[0].count, times, lock->times);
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
    add_groups(&out, stats);
    buffer_add(&out, "}\n");
    int error = stats->path ? errno_of(ftruncate(stats->fd, 0)) : 0;
    if (error < 0 || (error = sink_write(stats->fd, &out)) < 0)
        complain("--stats: cannot write %s: %s", stats->name, strerror(-error));
    return error;
}
