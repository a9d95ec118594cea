#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/tree.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/limits/cgroup.h"
#include "supervisor/limits/cpu.h"
#include "supervisor/limits/internal.h"
#include "supervisor/limits/space.h"
#include "supervisor/report/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#define GRACE (LIMITS_GRACE_MILLISECONDS * 1000LL)
#define ALL_ENDED "all of its processes were ended"

static struct countdown *countdown_of(const struct command *command)
{
    return command->limits && command->limits->countdown.deadline ? &command->limits->countdown
                                                                  : NULL;
}

int limits_new(struct command *command)
{
    bool has_any = command->options->is_measured;
    for (enum limit_kind kind = 0; kind < LIMIT_COUNT; kind++)
        has_any |= limits_get(command, kind)->is_set;
    if (!has_any)
        return 0;
    struct limits *limits =
        mmap(NULL, sizeof(*limits), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (limits == MAP_FAILED) {
        complain("cannot set up the limits: %s", strerror(errno));
        return -ENOMEM;
    }
    command->limits = limits;
    limits->ended_by = LIMIT_COUNT;
    if (limits_get(command, LIMIT_TIME)->is_set) {
        limits->countdown.deadline =
            clock_us() + limits_get(command, LIMIT_TIME)->value + command->options->kill_after;
        limits->countdown.stuck_after = limits->countdown.deadline + GRACE;
    }
    bool gains_from_cgroup = limits_get(command, LIMIT_CPU)->is_set ||
                             limits_get(command, LIMIT_MEMORY)->is_set ||
                             limits_get(command, LIMIT_PROCESSES)->is_set;
    return gains_from_cgroup ? cgroup_new(command, &limits->cgroup) : 0;
}

void limits_free(struct command *command)
{
    if (!command->limits)
        return;
    cgroup_free(command->limits->cgroup);
    munmap(TAKE(command->limits), sizeof(struct limits));
}

void limits_keep_private(const struct command *command)
{
    if (command->limits)
        (void)madvise(command->limits, sizeof(struct limits), MADV_DONTFORK);
}

static void note_change(const struct change *change)
{
    space_note_change(change->call->command->limits->space, change);
}

static void note_nameless(const struct call *call, int fd)
{
    space_note_nameless(call->command->limits->space, fd);
}

void limits_note_inherited(const struct command *command, const int *fds, size_t count)
{
    for (size_t i = 0; command->limits && command->limits->space && i < count; i++)
        space_note_inherited(command->limits->space, fds[i]);
}

bool limits_judge_job(const struct command *command, int64_t cpu_microseconds)
{
    const struct limits *limits = command->limits;
    if (!limits || !limits->watcher)
        return false;
    if (limits->cpu)
        cpu_meter_note_command(limits->cpu, cpu_microseconds);
    watcher_check_now(limits->watcher);
    return limits_have_ended_run(command);
}

bool limits_count_processes(const struct command *command)
{
    return limits_get(command, LIMIT_PROCESSES)->is_set || limits_need_each_cpu_clock(command);
}

void limits_prepare(struct command *command)
{
    struct session *session = command->session;
    struct limits *limits = command->limits;
    if (limits_get(command, LIMIT_PROCESSES)->is_set)
        limits->forks = fork_counter_new();
    if (limits_are_following(command, LIMIT_CPU))
        limits->cpu = cpu_meter_new();
    bool limits_disk = limits_get(command, LIMIT_DISK)->is_set;
    if (!limits_disk && !limits_get(command, LIMIT_MEMORY)->is_set)
        return;
    limits->space = space_new(session, !limits_disk);
    session->files->note_change = note_change;
    session->files->note_nameless = note_nameless;
    for (size_t i = 0; i < command->inherited.count; i++)
        space_note_inherited(limits->space, command->inherited.fds[i].fd);
    if (report_log_path(session->report))
        space_note_log(limits->space, report_log_path(session->report));
}

/* No process of a run has CAP_SYS_RESOURCE, so not even root's can raise the hard limit again. */
int limits_confine(const struct command *command)
{
    const struct limit *size = limits_get(command, LIMIT_FILE_SIZE);
    struct rlimit limit;
    int error = command->limits ? cgroup_enter(command->limits->cgroup) : 0;
    if (error < 0 || !size->is_set)
        return error;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return last_error();
    if (limit.rlim_cur > (rlim_t)size->value)
        limit.rlim_cur = (rlim_t)size->value;
    if (limit.rlim_max > (rlim_t)size->value)
        limit.rlim_max = (rlim_t)size->value;
    return errno_of(setrlimit(RLIMIT_FSIZE, &limit));
}

/* One fallocate can fill a disk before the next measurement, so it is judged beforehand. */
long limits_allocate(struct call *call)
{
    struct command *command = call->command;
    const struct limit *disk = limits_get(command, LIMIT_DISK);
    int mode = (int)call->args[1];
    int64_t length = (int64_t)call->args[3];
    /* This makes a file longer, and ext4 does not hold it to RLIMIT_FSIZE. */
    if (mode & FALLOC_FL_INSERT_RANGE)
        return limits_get(command, LIMIT_FILE_SIZE)->is_set ? -EOPNOTSUPP : CALL_CONTINUE;
    if (!disk->is_set || (mode & FALLOC_FL_COLLAPSE_RANGE) || length <= 0)
        return CALL_CONTINUE;
    struct stat status;
    AUTO_FD int file = call_pin_fd(call, (int)call->args[0]);
    int error = file < 0 ? file : errno_of(fstat(file, &status)) ?: call_confirm(call);
    if (error < 0)
        return error;
    if (space_admit(command->limits->space, &status, length, disk->value))
        return CALL_CONTINUE;
    limits_end_run(command, LIMIT_DISK, disk->value);
    kill(getpid(), SIGCHLD);
    return -EDQUOT;
}

/* If nobody waits for this process, the kernel will keep no record of its CPU time. */
long limits_exit(struct call *call)
{
    struct cpu_meter *cpu = call->command->limits->cpu;
    struct process_status status;
    if (cpu && status_read(call->session->host->proc_fd, call->tid, &status) == 0 &&
        !tree_is_own(call->session, &status) && call_confirm(call) == 0)
        cpu_meter_note(cpu, status.pid);
    return CALL_CONTINUE;
}

int limits_start(struct command *command)
{
    const struct limits *limits = command->limits;
    return limits && (limits->cpu || limits->space) ? watcher_start(command) : 0;
}

void limits_end_run(struct command *command, enum limit_kind kind, int64_t used)
{
    if (atomic_compare_exchange_strong(&command->limits->ended_by, &(enum limit_kind){LIMIT_COUNT},
                                       kind))
        command->limits->used = used;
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
    limits_end_run(command, LIMIT_TIME, 0);
}

bool limits_are_exceeded(struct command *command)
{
    if (limits_time_left(command) == 0)
        limits_time_out(command);
    return limits_have_ended_run(command);
}

bool limits_have_ended_run(const struct command *command)
{
    return command->limits && command->limits->ended_by != LIMIT_COUNT;
}

void limits_settle(struct command *command)
{
    if (command->limits && command->limits->watcher)
        watcher_check_now(command->limits->watcher);
    if (countdown_of(command))
        countdown_of(command)->stuck_after = INT64_MAX;
}

static void say_timeout(const struct command *command)
{
    complain("timed out after %.10g s (--timeout); all of the run's processes were ended",
             (double)limits_get(command, LIMIT_TIME)->value / 1e6);
    countdown_of(command)->has_said = true;
}

static void say_ending(const struct command *command, enum limit_kind kind)
{
    int64_t limit = limits_get(command, kind)->value;
    int64_t used = command->limits->used;
    char limit_text[TEXT_SIZE_ROOM];
    char used_text[TEXT_SIZE_ROOM];
    text_size(limit, limit_text);
    text_size(used, used_text);
    if (kind == LIMIT_TIME)
        say_timeout(command);
    else if (kind == LIMIT_CPU)
        complain("the run used up its %.10g s of CPU time (--max-cpu); " ALL_ENDED,
                 (double)limit / 1e6);
    else if (kind == LIMIT_DISK && used <= limit)
        complain("the run asked for space over its limit of %s (--max-disk); " ALL_ENDED,
                 limit_text);
    else if (kind == LIMIT_DISK)
        complain("the run's files took up %s, over its limit of %s (--max-disk); " ALL_ENDED,
                 used_text, limit_text);
    else if (used > limit)
        complain("the run held %s of memory, over its limit of %s (--max-memory); " ALL_ENDED,
                 used_text, limit_text);
    else
        complain("the run asked for memory over its limit of %s (--max-memory); " ALL_ENDED,
                 limit_text);
}

static void say_refusals(const struct command *command, int status)
{
    uint64_t refused = command->limits->forks ? fork_counter_refusals(command->limits->forks) : 0;
    if (refused)
        complain("refused to start a process or thread %" PRIu64
                 " time%s: the run was at its limit of "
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
    enum limit_kind ending = command->limits->ended_by;
    if (ending == LIMIT_COUNT || command->session->failed)
        return status;
    say_ending(command, ending);
    return ending == LIMIT_TIME ? LIMITS_STATUS_TIMEOUT : LIMITS_STATUS_MEMORY;
}

struct limits_outcome limits_outcome(const struct command *command)
{
    static const char *const reasons[LIMIT_COUNT + 1] = {
        [LIMIT_TIME] = "timeout",
        [LIMIT_CPU] = "cpu",
        [LIMIT_MEMORY] = "memory",
        [LIMIT_DISK] = "disk",
    };
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_CHILDREN, &usage);
    int64_t largest_process = usage.ru_maxrss * 1024;
    const struct limits *limits = command->limits;
    if (!limits)
        return (struct limits_outcome){NULL, cpu_of_reaped_children(), largest_process};
    return (struct limits_outcome){reasons[limits->ended_by],
                                   limits->cpu ? limits->cpu_time : cpu_of_reaped_children(),
                                   MAX(limits->peak_memory, largest_process)};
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
