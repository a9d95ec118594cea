/* `--stats`: how long each stage of each kind of call takes. Off, it costs a test of a pointer. */
#pragma once

#include <stdint.h>

enum stats_stage {
    STAGE_FETCH,
    STAGE_RESOLVE,
    STAGE_DECIDE,
    STAGE_ACT,
    STAGE_ANSWER,
    STAGE_COUNT,
};

/* One call's clock. */
struct timing {
    enum stats_stage stage;
    unsigned entered; /* a bit for each stage */
    int64_t since_ns;
    int64_t spent_ns[STAGE_COUNT];
};

struct stats;

/* Opens the file, and leaves what it holds until stats_write. Says why if it fails. */
int stats_new(const char *path, struct stats **stats);
void stats_free(struct stats *stats);

/* The file's resolved path, or NULL if it is not a regular one. */
const char *stats_path(const struct stats *stats);

void stats_start(struct timing *timing);
void stats_switch(struct timing *timing, enum stats_stage stage);

/* Ends the present stage and begins another. `timing` is NULL in a run without stats. */
static inline void stats_enter(struct timing *timing, enum stats_stage stage)
{
    if (timing)
        stats_switch(timing, stage);
}

/*
 * Call these before and after the step that wakes the caller. The caller may take over the core
 * during that step, so it is measured in this thread's processor time. stats_finish also adds the
 * call to the histograms of `kind`.
 */
void stats_before_waking(struct timing *timing);
void stats_finish(struct stats *stats, const char *kind, struct timing *timing);

/* Says why if it fails. */
int stats_write(struct stats *stats, const char *backend, const char *reads);
