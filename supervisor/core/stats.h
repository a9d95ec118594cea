/* `--stats`: how long each stage of each kind of call takes. Off, it costs a test of a pointer. */
#pragma once

#include "policy/base/scope.h"

#include <stdint.h>

enum stats_stage {
    STAGE_FETCH,
    STAGE_RESOLVE,
    STAGE_DECIDE,
    STAGE_ACT,
    STAGE_ANSWER,
    STAGE_COUNT,
};

/* What a call's time is spent on, in whichever stage. A part inside another counts only once. */
enum stats_part {
    PART_POLICY,
    PART_LOCK,
    PART_LOG,
    PART_OTHER,
};

enum {
    STATS_LOCK_USES = 32, /* a call that makes more has them counted in batches */
};

struct timed_lock {
    const void *lock; /* NULL once it is released */
    const char *site;
    enum lock_use use;
    int64_t waited_ns;
    int64_t held_ns; /* until the release: the time at which it was taken */
};

/* One call's clock. */
struct timing {
    struct stats *stats;
    enum stats_stage stage;
    unsigned entered; /* a bit for each stage */
    int64_t since_ns;
    int64_t spent_ns[STAGE_COUNT];

    enum stats_part part, part_before_wait;
    unsigned parts_entered;
    int64_t part_since_ns;
    int64_t part_ns[PART_OTHER + 1];

    size_t lock_count;
    struct timed_lock locks[STATS_LOCK_USES];
};

/* Opens the file, and leaves what it holds until stats_write. Says why if it fails. */
int stats_new(const char *path, struct stats **stats);
void stats_free(struct stats *stats);

/* The file's resolved path, or NULL if it is not a regular one. */
const char *stats_path(const struct stats *stats);

/* This thread's parts and locks count towards `timing` until stats_before_waking. */
void stats_start(struct stats *stats, struct timing *timing);
void stats_switch(struct timing *timing, enum stats_stage stage);

/* Ends the present stage and begins another. `timing` is NULL in a run without stats. */
static inline void stats_enter(struct timing *timing, enum stats_stage stage)
{
    if (timing)
        stats_switch(timing, stage);
}

/* Counts the rest of the block as this part of the call that the thread is timing, if any. */
#define STATS_PART(part)      \
    CLEANUP(stats_leave_part) \
    __attribute__((unused)) enum stats_part outer_part = stats_enter_part(part)
#define STATS_POLICY(verdict)    \
    ({                           \
        STATS_PART(PART_POLICY); \
        verdict;                 \
    })

/* Returns the part that it ends. */
enum stats_part stats_switch_part(enum stats_part part);

static inline enum stats_part stats_enter_part(enum stats_part part)
{
    return lock_watcher ? stats_switch_part(part) : PART_OTHER;
}

static inline void stats_leave_part(const enum stats_part *outer)
{
    stats_enter_part(*outer);
}

/*
 * Call these before and after the step that wakes the caller. The caller may take over the core
 * during that step, so it is measured in this thread's processor time. stats_finish also adds the
 * call to the histograms of `kind`.
 */
void stats_before_waking(struct timing *timing);
void stats_finish(const char *kind, struct timing *timing);

/* Says why if it fails. */
int stats_write(struct stats *stats, const char *backend, const char *reads);
