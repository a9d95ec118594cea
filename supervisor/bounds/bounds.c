#include "policy/base/text.h"
#include "supervisor/bounds/quantity.h"
#include "supervisor/bounds/state.h"
#include "supervisor/launch/tmpdir.h"
#include "supervisor/process/tree.h"
#include "supervisor/report/report.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define GRACE (BOUNDS_GRACE_MILLISECONDS * 1000LL)

static struct countdown *countdown_of(const struct run *run)
{
    return run->bounds ? run->bounds->countdown : NULL;
}

int bounds_new(struct run *run)
{
    bool has_any = false;
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++)
        has_any |= bounds_limit(run, bound)->is_set;
    if (!has_any)
        return 0;
    run->bounds = NEW(struct bounds);
    if (!bounds_limit(run, BOUND_TIME)->is_set)
        return 0;

    struct countdown *countdown =
        mmap(NULL, sizeof(*countdown), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (countdown == MAP_FAILED) {
        text_complain("cannot set up --timeout: %s", strerror(errno));
        return -ENOMEM;
    }
    countdown->deadline = bounds_now() + bounds_limit(run, BOUND_TIME)->value;
    countdown->stuck_after = countdown->deadline + GRACE;
    run->bounds->countdown = countdown;
    return 0;
}

void bounds_free(struct run *run)
{
    if (countdown_of(run))
        munmap(countdown_of(run), sizeof(struct countdown));
    free(TAKE(run->bounds));
}

void bounds_keep_private(const struct run *run)
{
    if (countdown_of(run))
        (void)madvise(countdown_of(run), sizeof(struct countdown), MADV_DONTFORK);
}

/* No process of a run has CAP_SYS_RESOURCE, so not even root's can raise the hard limit again. */
int bounds_confine(const struct run *run)
{
    const struct limit *size = bounds_limit(run, BOUND_FILE_SIZE);
    struct rlimit limit;
    if (!size->is_set)
        return 0;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return last_error();
    if (limit.rlim_cur > (rlim_t)size->value)
        limit.rlim_cur = (rlim_t)size->value;
    if (limit.rlim_max > (rlim_t)size->value)
        limit.rlim_max = (rlim_t)size->value;
    return errno_of(setrlimit(RLIMIT_FSIZE, &limit));
}

/* This makes a file longer, and ext4 does not hold it to RLIMIT_FSIZE. */
long bounds_insert_range(struct call *call)
{
    return bounds_limit(call->run, BOUND_FILE_SIZE)->is_set ? -EOPNOTSUPP : CALL_CONTINUE;
}

int bounds_start(struct run *run)
{
    if (bounds_limit(run, BOUND_PROCESSES)->is_set)
        run->bounds->gate = gate_new();
    return bounds_limit(run, BOUND_MEMORY)->is_set ? run_start_thread(memory_watch, run) : 0;
}

static int milliseconds_until(int64_t moment, int most)
{
    int64_t left = moment - bounds_now();
    if (left <= 0)
        return 0;
    return left / 1000 < most ? (int)(left / 1000) + 1 : most;
}

int bounds_time_left(const struct run *run)
{
    return countdown_of(run) ? milliseconds_until(countdown_of(run)->deadline, INT_MAX) : -1;
}

bool bounds_are_exceeded(struct run *run)
{
    if (bounds_time_left(run) == 0)
        atomic_compare_exchange_strong(&run->bounds->status, &(int){0}, BOUNDS_STATUS_TIMEOUT);
    return bounds_have_ended_run(run);
}

bool bounds_have_ended_run(const struct run *run)
{
    return run->bounds && run->bounds->status;
}

void bounds_settle(struct run *run)
{
    if (countdown_of(run))
        countdown_of(run)->stuck_after = INT64_MAX;
}

static void say_timeout(const struct run *run)
{
    text_complain("timed out after %.10g s (--timeout); all of the run's processes were ended",
                  (double)bounds_limit(run, BOUND_TIME)->value / 1e6);
    countdown_of(run)->has_said = true;
}

static void say_memory(const struct run *run)
{
    char used[QUANTITY_TEXT_SIZE];
    char limit[QUANTITY_TEXT_SIZE];
    text_complain("the run held %s of memory, over its limit of %s (--max-memory); all of its "
                  "processes were ended",
                  quantity_size_text(run->bounds->memory_used, used),
                  quantity_size_text(bounds_limit(run, BOUND_MEMORY)->value, limit));
}

static void say_refusals(const struct run *run, int status)
{
    uint64_t refused = run->bounds->gate ? gate_refusals(run->bounds->gate) : 0;
    if (refused)
        text_complain("refused to start a process %" PRIu64 " time%s: the run was at its limit of "
                      "%" PRId64 " (--max-procs)",
                      refused, refused == 1 ? "" : "s", bounds_limit(run, BOUND_PROCESSES)->value);

    const struct limit *size = bounds_limit(run, BOUND_FILE_SIZE);
    char limit[QUANTITY_TEXT_SIZE];
    if (size->is_set && status == RUN_STATUS_SIGNALLED + SIGXFSZ)
        text_complain("a file would have grown too large; the limit is %s (--max-file-size)",
                      quantity_size_text(size->value, limit));
}

int bounds_finish(struct run *run, int status)
{
    if (!run->bounds)
        return status;
    /* The log, and the keeper's last messages, can block on a pipe that nobody reads. */
    struct countdown *countdown = countdown_of(run);
    int64_t now = bounds_now();
    if (countdown)
        countdown->stuck_after = (now > countdown->deadline ? now : countdown->deadline) + GRACE;

    if (!run->options->quiet)
        say_refusals(run, status);
    int ending = run->failed ? 0 : run->bounds->status;
    if (ending == BOUNDS_STATUS_TIMEOUT)
        say_timeout(run);
    else if (ending == BOUNDS_STATUS_MEMORY)
        say_memory(run);
    return ending ?: status;
}

int bounds_patience(const struct run *run)
{
    const struct countdown *countdown = countdown_of(run);
    return countdown ? milliseconds_until(countdown->stuck_after, BOUNDS_GRACE_MILLISECONDS) : -1;
}

int bounds_take_over(struct run *run, pid_t supervisor, bool has_other_children)
{
    kill(supervisor, SIGKILL);
    tree_end_within(run->proc_fd, has_other_children, BOUNDS_GRACE_MILLISECONDS);
    if (!countdown_of(run)->has_said)
        say_timeout(run);
    tmpdir_remove(run->tmpdir);
    /* A log that is not a file may be the very thing that is stuck. */
    return report_log_path(run->report) ? report_finish(run, BOUNDS_STATUS_TIMEOUT)
                                        : BOUNDS_STATUS_TIMEOUT;
}
