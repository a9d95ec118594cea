#include "supervisor/backend/crew.h"

#include "policy/base/clock.h"
#include "policy/base/scope.h"
#include "supervisor/core/session.h"

#include <sched.h>

enum {
    MAX_RECEIVERS = 2,
    SPARE_SECONDS = 1,   /* how long a worker that is not needed stays */
    OVERLAP_NS = 100000, /* calls of two threads this close may have queued */
    CROWDED_NS = 2000000,
    STREAK_GAP_NS = 1000000,
    STREAK_CALLS = 64,
    LOOK_MICROSECONDS = 2000,
    LOOKS_BEFORE_REST = 25,
};

/* If no thread can be had, calls queue until a worker is free. */
static void ensure_receiver(struct crew *crew)
{
    if (crew->receivers > 0)
        return;
    if (crew->spares > 0) {
        crew->spares--;
        crew->summoned++;
        crew->receivers++;
        pthread_cond_signal(&crew->wanted);
    } else if (crew->workers < CREW_MAX_WORKERS && thread_start(crew->work, crew) == 0) {
        crew->workers++;
        crew->receivers++;
    }
}

static void *look_out(void *argument)
{
    struct crew *crew = argument;
    uint64_t seen = 0;
    for (unsigned quiet_looks = 0;;) {
        usleep(LOOK_MICROSECONDS);
        LOCKED(&crew->lock);
        if (crew->calls == seen)
            ensure_receiver(crew);
        quiet_looks = crew->calls == seen && crew->receivers ? quiet_looks + 1 : 0;
        seen = crew->calls;
        crew->lookout_rests = quiet_looks >= LOOKS_BEFORE_REST;
        while (crew->lookout_rests)
            pthread_cond_wait(&crew->stirred, &crew->lock);
    }
    return NULL;
}

int crew_start(struct crew *crew, void *(*work)(void *crew))
{
    cpu_set_t cores;
    *crew = (struct crew){
        .work = work,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wanted = PTHREAD_COND_INITIALIZER,
        .stirred = PTHREAD_COND_INITIALIZER,
        .cores = sched_getaffinity(0, sizeof(cores), &cores) ? CPU_SETSIZE : CPU_COUNT(&cores),
        .workers = 1,
        .receivers = 1,
    };
    return thread_start(work, crew) ?: thread_start(look_out, crew);
}

/* Returns whether one thread has been making call upon call. */
static bool count_call(struct crew *crew, pid_t caller)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    LOCKED(&crew->lock);
    crew->receivers--;
    crew->busy++;
    crew->calls++;
    if (caller != crew->last_caller && now - crew->last_call_ns < OVERLAP_NS)
        crew->crowded_until_ns = now + CROWDED_NS;
    if (caller != crew->last_caller || now - crew->last_call_ns > STREAK_GAP_NS)
        crew->streak_began = crew->calls;
    crew->last_caller = caller;
    crew->last_call_ns = now;

    if (crew->lookout_rests) {
        crew->lookout_rests = false;
        pthread_cond_signal(&crew->stirred);
    }
    if (now < crew->crowded_until_ns && crew->busy < crew->cores)
        ensure_receiver(crew);
    return crew->calls - crew->streak_began >= STREAK_CALLS;
}

/*
 * Handing over a descriptor wakes the caller and then the worker, each on whichever core is idle. A
 * worker that stays put keeps its caches, and its answer brings the caller back.
 */
void crew_begin(struct crew *crew, pid_t caller)
{
    thread_stay_on_core(count_call(crew, caller));
}

void crew_block(struct crew *crew, bool blocks)
{
    LOCKED(&crew->lock);
    if (blocks) {
        crew->busy--;
        ensure_receiver(crew);
    } else {
        crew->busy++;
    }
}

static bool wait_as_spare(struct crew *crew)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += SPARE_SECONDS;
    crew->spares++;
    while (!crew->summoned) {
        if (pthread_cond_clockwait(&crew->wanted, &crew->lock, CLOCK_MONOTONIC, &until) != 0 &&
            !crew->summoned) {
            crew->spares--;
            crew->workers--;
            return false;
        }
    }
    crew->summoned--;
    return true;
}

bool crew_end(struct crew *crew)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    LOCKED(&crew->lock);
    crew->busy--;
    crew->last_call_ns = now;
    if (crew->receivers >= (now < crew->crowded_until_ns ? MAX_RECEIVERS : 1))
        return wait_as_spare(crew);
    crew->receivers++;
    return true;
}
