#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/tree.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/limits/internal.h"
#include "supervisor/report/report.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define GRACE (LIMITS_GRACE_MILLISECONDS * 1000LL)

static struct countdown *countdown_of(const struct command *command)
{
    return command->limits ? command->limits->countdown : NULL;
}

int limits_new(struct command *command)
{
    bool has_any = false;
    for (enum limit_kind kind = 0; kind < LIMIT_COUNT; kind++)
        has_any |= limits_get(command, kind)->is_set;
    if (!has_any)
        return 0;
    command->limits = NEW(struct limits);
    if (!limits_get(command, LIMIT_TIME)->is_set)
        return 0;

    struct countdown *countdown =
        mmap(NULL, sizeof(*countdown), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (countdown == MAP_FAILED) {
        complain("cannot set up --timeout: %s", strerror(errno));
        return -ENOMEM;
    }
    countdown->deadline =
        clock_us() + limits_get(command, LIMIT_TIME)->value + command->options->kill_after;
    countdown->stuck_after = countdown->deadline + GRACE;
    command->limits->countdown = countdown;
    return 0;
}

void limits_free(struct command *command)
{
    if (countdown_of(command))
        munmap(countdown_of(command), sizeof(struct countdown));
    free(TAKE(command->limits));
}

void limits_keep_private(const struct command *command)
{
    if (countdown_of(command))
        (void)madvise(countdown_of(command), sizeof(struct countdown), MADV_DONTFORK);
}

/* No process of a run has CAP_SYS_RESOURCE, so not even root's can raise the hard limit again. */
int limits_confine(const struct command *command)
{
    const struct limit *size = limits_get(command, LIMIT_FILE_SIZE);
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

/* fallocate's INSERT_RANGE makes a file longer, and ext4 does not hold it to RLIMIT_FSIZE. */
long limits_insert_range(struct call *call)
{
    return limits_get(call->command, LIMIT_FILE_SIZE)->is_set ? -EOPNOTSUPP : CALL_CONTINUE;
}

int limits_start(struct command *command)
{
    if (limits_get(command, LIMIT_PROCESSES)->is_set)
        command->limits->forks = fork_counter_new();
    return limits_get(command, LIMIT_MEMORY)->is_set ? thread_start(memory_watch, command) : 0;
}

int limits_time_left(const struct command *command)
{
    return clock_timeout(limits_deadline(command));
}

int64_t limits_deadline(const struct command *command)
{
    return countdown_of(command) ? (countdown_of(command)->deadline + 999) / 1000 : INT64_MAX;
}

void limits_time_out(struct command *command)
{
    atomic_compare_exchange_strong(&command->limits->status, &(int){0}, LIMITS_STATUS_TIMEOUT);
}

bool limits_are_exceeded(struct command *command)
{
    if (limits_time_left(command) == 0)
        limits_time_out(command);
    return limits_have_ended_run(command);
}

bool limits_have_ended_run(const struct command *command)
{
    return command->limits && command->limits->status;
}

void limits_settle(struct command *command)
{
    if (countdown_of(command))
        countdown_of(command)->stuck_after = INT64_MAX;
}

static void say_timeout(const struct command *command)
{
    complain("timed out after %.10g s (--timeout); all of the run's processes were ended",
             (double)limits_get(command, LIMIT_TIME)->value / 1e6);
    countdown_of(command)->has_said = true;
}

static void say_memory(const struct command *command)
{
    char used[TEXT_SIZE_ROOM];
    char limit[TEXT_SIZE_ROOM];
    complain("the run held %s of memory, over its limit of %s (--max-memory); all of its "
             "processes were ended",
             text_size(command->limits->memory_used, used),
             text_size(limits_get(command, LIMIT_MEMORY)->value, limit));
}

static void say_refusals(const struct command *command, int status)
{
    uint64_t refused = command->limits->forks ? fork_counter_refusals(command->limits->forks) : 0;
    if (refused)
        complain("refused to start a process %" PRIu64 " time%s: the run was at its limit of "
                 "%" PRId64 " (--max-procs)",
                 refused, refused == 1 ? "" : "s", limits_get(command, LIMIT_PROCESSES)->value);

    const struct limit *size = limits_get(command, LIMIT_FILE_SIZE);
    char limit[TEXT_SIZE_ROOM];
    if (size->is_set && status == RUN_STATUS_SIGNALLED + SIGXFSZ)
        complain("a file would have grown too large; the limit is %s (--max-file-size)",
                 text_size(size->value, limit));
}

int limits_finish(struct command *command, int status)
{
    if (!command->limits)
        return status;
    /* The log, and the keeper's last messages, can block on a pipe that nobody reads. */
    struct countdown *countdown = countdown_of(command);
    int64_t now = clock_us();
    if (countdown)
        countdown->stuck_after = (now > countdown->deadline ? now : countdown->deadline) + GRACE;

    if (!command->session->options->quiet)
        say_refusals(command, status);
    int ending = command->session->failed ? 0 : command->limits->status;
    if (ending == LIMITS_STATUS_TIMEOUT)
        say_timeout(command);
    else if (ending == LIMITS_STATUS_MEMORY)
        say_memory(command);
    return ending ?: status;
}

struct limits_outcome limits_outcome(const struct command *command)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_CHILDREN, &usage);
    int status = command->limits ? command->limits->status : 0;
    return (struct limits_outcome){
        status == LIMITS_STATUS_TIMEOUT  ? "timeout"
        : status == LIMITS_STATUS_MEMORY ? "memory"
                                         : NULL,
        (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
            usage.ru_stime.tv_usec,
        usage.ru_maxrss * 1024,
    };
}

int limits_patience(const struct command *command)
{
    const struct countdown *countdown = countdown_of(command);
    if (!countdown)
        return -1;
    int left = clock_timeout(countdown->stuck_after / 1000);
    return left < LIMITS_GRACE_MILLISECONDS ? left : LIMITS_GRACE_MILLISECONDS;
}

int limits_take_over(struct command *command, pid_t supervisor, bool has_other_children)
{
    limits_time_out(command);
    kill(supervisor, SIGKILL);
    tree_end_within(command->session->host->proc_fd, has_other_children, LIMITS_GRACE_MILLISECONDS);
    if (!countdown_of(command)->has_said)
        say_timeout(command);
    throwaway_remove(command->session->policy);
    tmpdir_remove(command->session->tmpdir);
    /* A log that is not a file may be the very thing that is stuck. */
    return report_log_path(command->session->report)
               ? report_finish(command->session, LIMITS_STATUS_TIMEOUT)
               : LIMITS_STATUS_TIMEOUT;
}
